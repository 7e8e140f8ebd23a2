#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sureload/fault.h"

// A plugin is one file of this folder, and becomes libsureload_<name>.so, which is loaded when a
// file needs it. It calls its library directly, so that may be C++. Of sureload it can use only
// what is inline. Its globals are made while it loads, which no fork interrupts.

namespace sureload {

/// One call of a plugin. Each plugin says what it takes and what it gives.
struct PluginJob {
  std::span<const std::byte> file;
  /// Which page to decode, or how.
  std::int64_t choice = 0;
  /// Which channels to decode.
  std::vector<std::string> names;

  /// Gives the room for an array that goes to the caller. Null if that would pass the limits, and
  /// the plugin must then return.
  std::function<std::byte*(const std::string& name, DType dtype, const Shape& shape)> allocate;
  /// What the file says of those arrays.
  std::map<std::string, std::int64_t> facts;
  std::optional<Fault> fault;

  void Fail(Reason reason, std::string message) {
    if (!fault) fault = Fault{reason, std::move(message)};
  }
};

}  // namespace sureload

/// Runs on many threads at once. It may throw std::bad_alloc, and nothing else.
extern "C" __attribute__((visibility("default"))) void SureloadRunPlugin(sureload::PluginJob& job);
