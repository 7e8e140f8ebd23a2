#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "sureload/record.h"

// The public spelling of every enum, in the order of its values.

namespace sureload {

template <typename Enum>
struct Spelling;

template <>
struct Spelling<DType> {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
       "bfloat16", "float32", "float64", "longdouble", "complex64", "complex128", "clongdouble",
       "text", "bytes"});
};
template <>
struct Spelling<Reason> {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"missing",     "unreadable", "timeout", "checksum", "empty",     "wrong_format",
       "unsupported", "truncated",  "corrupt", "suspect",  "too_large", "dtype",
       "shape",       "non_finite", "range",   "values",   "sparse",    "overflow",
       "exception",   "crash",      "custom"});
};
template <>
struct Spelling<Action> {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"replace", "skip", "fail", "keep", "drop_rows", "fill"});
};
template <>
struct Spelling<Event> {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"rejected", "recovered", "repaired", "kept", "retried"});
};
template <>
struct Spelling<Format> {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"auto", "raw", "json", "text", "bytes"});
};
template <>
struct Spelling<Color> {
  static constexpr auto kNames = std::to_array<std::string_view>({"rgb", "bgr", "gray", "stored"});
};
template <>
struct Spelling<Exif> {
  static constexpr auto kNames = std::to_array<std::string_view>({"ignore", "apply"});
};
template <>
struct Spelling<Join> {
  static constexpr auto kNames = std::to_array<std::string_view>({"stack", "concat"});
};
template <>
struct Spelling<Collate> {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"stack", "concat", "pad", "list"});
};

template <typename Enum>
std::string_view Spell(Enum value) {
  return Spelling<Enum>::kNames.at(static_cast<std::size_t>(value));
}

template <typename Enum>
std::optional<Enum> FromName(std::string_view name) {
  const auto& names = Spelling<Enum>::kNames;
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace sureload
