#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sureload/transform.h"

// How a transform is written in a spec.

namespace sureload {

class Node;

Transform ReadTransform(const Node& node);
nlohmann::ordered_json DescribeTransform(const Transform& step);

/// What is wrong with its parameters; empty if nothing is.
std::string FindMistake(const Transform& step);

/// Whether it moves pixels, as opposed to changing their values or layout.
inline bool IsGeometric(const Transform& step) {
  return step.index() <= Transform(transform::Hflip{}).index();
}

}  // namespace sureload
