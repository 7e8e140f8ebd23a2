#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/samples/table.h"
#include "loader/syntax/mistake.h"

namespace sureload {

inline constexpr std::string_view kCocoHeight = "height";
inline constexpr std::string_view kCocoWidth = "width";

/// A row for each image of a file of COCO annotations, with the columns file_name, image_id, boxes,
/// labels and iscrowd, and then the sides kCocoHeight and kCocoWidth. Adds to `omissions`. Throws
/// SpecError.
Table ReadCoco(const std::string& path, const std::string& encoding,
               std::vector<Refusal>& omissions);

}  // namespace sureload
