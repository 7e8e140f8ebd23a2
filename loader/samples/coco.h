#pragma once

#include <string>
#include <vector>

#include "loader/samples/table.h"

namespace sureload {

/// A row for each image of a file of COCO annotations, with the columns file_name, image_id, boxes,
/// labels and iscrowd. Adds to `warnings`. Throws SpecError.
Table ReadCoco(const std::string& path, const std::string& encoding,
               std::vector<std::string>& warnings);

}  // namespace sureload
