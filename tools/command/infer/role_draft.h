#pragma once

#include <vector>

#include "tools/command/infer/field_draft.h"
#include "tools/command/infer/survey.h"

namespace sureload {

/// Adds each field's `role` to its lines, and gives the lines about `augment`. `sharing_size` says
/// for each whether its images have the size of the sample's first.
Lines DraftRoles(std::vector<FieldDraft>& drafts, const std::vector<bool>& sharing_size);

}  // namespace sureload
