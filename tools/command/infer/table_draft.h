#pragma once

#include <vector>

#include "tools/command/infer/field_draft.h"
#include "tools/command/infer/survey.h"

namespace sureload {

/// Returns false, and adds nothing, unless nearly all files are rows of numbers of one width. Each
/// row may begin with a class's name.
bool DraftTable(const std::vector<Array>& files, FieldDraft& draft);

}  // namespace sureload
