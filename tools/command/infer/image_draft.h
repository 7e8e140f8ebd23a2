#pragma once

#include <string>
#include <vector>

#include "loader/io/reader.h"
#include "tools/command/infer/field_draft.h"
#include "tools/command/infer/pairing.h"
#include "tools/command/infer/survey.h"

namespace sureload {

/// For each family, names for its height and width, as "H, W". Families share them if their images
/// have one size within a sample.
std::vector<std::string> NameImageAxes(const std::vector<Family>& families, Reader& reader);

/// `alone` says that the samples have no other files.
void DraftImage(const Family& family, bool alone, const std::string& axes,
                const std::vector<Array>& files, FieldDraft& draft);

}  // namespace sureload
