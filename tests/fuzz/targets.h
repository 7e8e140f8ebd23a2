#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sureload {

/// A parser of ours, and small valid inputs to start from. `run` may take any bytes; it aborts or
/// throws only if it has found a bug.
struct FuzzTarget {
  std::string name;
  std::function<void(const std::string&)> run;
  std::vector<std::string> seeds;
};

const std::vector<FuzzTarget>& FuzzTargets();

}  // namespace sureload
