#pragma once

#include <optional>
#include <string>

#include "sureload/spec.h"

// The keys of a field that tell codecs how to decode.

namespace sureload {

struct OptionMistake {
  std::string key;
  std::string cause;
};

/// The first option that the field's format does not take, or takes otherwise.
std::optional<OptionMistake> FindOptionMistake(const Field& field);

/// Whether one decode of a file can serve both fields.
bool SharesDecode(const Field& a, const Field& b);

}  // namespace sureload
