#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sureload/array.h"

namespace sureload {

/// Gives `write` the bytes of an npz file that holds the arrays, uncompressed. Text and bytes
/// become uint8. It uses zip64 throughout, so sizes have no limit.
void WriteNpz(const std::vector<std::pair<std::string, Array>>& arrays,
              const std::function<void(std::string_view)>& write);

}  // namespace sureload
