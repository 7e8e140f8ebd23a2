#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sureload/spec.h"

namespace sureload {

/// One sample as HTML: its images with their masks, boxes and keypoints, its points from above, and
/// its other fields in words. `values` go by the spec's fields, and images are [H, W] or [H, W, C].
std::string DrawSample(const Spec& spec, const std::vector<Array>& values);

std::string EscapeHtml(std::string_view text);

}  // namespace sureload
