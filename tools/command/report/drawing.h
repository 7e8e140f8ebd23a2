#pragma once

#include <string>
#include <vector>

#include "sureload/array.h"

namespace sureload {

// Small pictures of arrays, as PNG files.

/// `image` is [H, W] or [H, W, C]. `bad` is empty, or marks the scalars to show in red.
std::string DrawImage(const Array& image, const std::vector<bool>& bad);

/// The first two columns from above, over a strip that stands for the file. Bad rows are red.
std::string DrawCloud(const Array& points, const std::vector<bool>& bad_rows);

}  // namespace sureload
