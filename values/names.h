#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "sureload/record.h"

// The public spelling of every enum.

namespace sureload {

template <typename Enum>
struct Spelt {
  Enum value;
  std::string_view name;
};

template <typename Enum>
struct Spelling;

template <>
struct Spelling<DType> {
  using enum DType;
  static constexpr auto kEntries = std::to_array<Spelt<DType>>({{kBool, "bool"},
                                                                {kInt8, "int8"},
                                                                {kInt16, "int16"},
                                                                {kInt32, "int32"},
                                                                {kInt64, "int64"},
                                                                {kUint8, "uint8"},
                                                                {kUint16, "uint16"},
                                                                {kUint32, "uint32"},
                                                                {kUint64, "uint64"},
                                                                {kFloat16, "float16"},
                                                                {kBfloat16, "bfloat16"},
                                                                {kFloat32, "float32"},
                                                                {kFloat64, "float64"},
                                                                {kLongDouble, "longdouble"},
                                                                {kComplex64, "complex64"},
                                                                {kComplex128, "complex128"},
                                                                {kComplexLongDouble, "clongdouble"},
                                                                {kText, "text"},
                                                                {kBytes, "bytes"}});
};
template <>
struct Spelling<Reason> {
  using enum Reason;
  static constexpr auto kEntries = std::to_array<Spelt<Reason>>({{kMissing, "missing"},
                                                                 {kUnreadable, "unreadable"},
                                                                 {kTimeout, "timeout"},
                                                                 {kChecksum, "checksum"},
                                                                 {kEmpty, "empty"},
                                                                 {kWrongFormat, "wrong_format"},
                                                                 {kUnsupported, "unsupported"},
                                                                 {kTruncated, "truncated"},
                                                                 {kCorrupt, "corrupt"},
                                                                 {kSuspect, "suspect"},
                                                                 {kTooLarge, "too_large"},
                                                                 {kDtype, "dtype"},
                                                                 {kShape, "shape"},
                                                                 {kNonFinite, "non_finite"},
                                                                 {kRange, "range"},
                                                                 {kValues, "values"},
                                                                 {kSparse, "sparse"},
                                                                 {kOverflow, "overflow"},
                                                                 {kException, "exception"},
                                                                 {kCrash, "crash"},
                                                                 {kCustom, "custom"},
                                                                 {kAmbiguous, "ambiguous"}});
};
template <>
struct Spelling<Action> {
  using enum Action;
  static constexpr auto kEntries = std::to_array<Spelt<Action>>({{kReplace, "replace"},
                                                                 {kSkip, "skip"},
                                                                 {kFail, "fail"},
                                                                 {kKeep, "keep"},
                                                                 {kDropRows, "drop_rows"},
                                                                 {kFill, "fill"}});
};
template <>
struct Spelling<Event> {
  using enum Event;
  static constexpr auto kEntries = std::to_array<Spelt<Event>>({{kRejected, "rejected"},
                                                                {kRecovered, "recovered"},
                                                                {kRepaired, "repaired"},
                                                                {kKept, "kept"},
                                                                {kRetried, "retried"}});
};
template <>
struct Spelling<Format> {
  using enum Format;
  static constexpr auto kEntries = std::to_array<Spelt<Format>>({{kAuto, "auto"},
                                                                 {kRaw, "raw"},
                                                                 {kJson, "json"},
                                                                 {kText, "text"},
                                                                 {kBytes, "bytes"},
                                                                 {kTable, "table"}});
};
template <>
struct Spelling<Color> {
  using enum Color;
  static constexpr auto kEntries = std::to_array<Spelt<Color>>(
      {{kRgb, "rgb"}, {kBgr, "bgr"}, {kGray, "gray"}, {kStored, "stored"}, {kRgb8, "rgb8"}});
};
template <>
struct Spelling<Exif> {
  using enum Exif;
  static constexpr auto kEntries =
      std::to_array<Spelt<Exif>>({{kIgnore, "ignore"}, {kApply, "apply"}});
};
template <>
struct Spelling<Join> {
  using enum Join;
  static constexpr auto kEntries =
      std::to_array<Spelt<Join>>({{kStack, "stack"}, {kConcat, "concat"}});
};
template <>
struct Spelling<CacheStore> {
  using enum CacheStore;
  static constexpr auto kEntries =
      std::to_array<Spelt<CacheStore>>({{kFiles, "files"}, {kDecoded, "decoded"}});
};
template <>
struct Spelling<ListingRule> {
  using enum ListingRule;
  static constexpr auto kEntries = std::to_array<Spelt<ListingRule>>(
      {{kComplete, "complete"}, {kFound, "found"}, {kManifest, "manifest"}});
};
template <>
struct Spelling<Collate> {
  using enum Collate;
  static constexpr auto kEntries = std::to_array<Spelt<Collate>>(
      {{kStack, "stack"}, {kConcat, "concat"}, {kPad, "pad"}, {kList, "list"}});
};
template <>
struct Spelling<Role> {
  using enum Role;
  static constexpr auto kEntries = std::to_array<Spelt<Role>>({{kImage, "image"},
                                                               {kMask, "mask"},
                                                               {kBoxes, "boxes"},
                                                               {kKeypoints, "keypoints"},
                                                               {kPoints, "points"},
                                                               {kBoxes3d, "boxes3d"},
                                                               {kNone, "none"}});
};
template <>
struct Spelling<BoxFormat> {
  using enum BoxFormat;
  static constexpr auto kEntries =
      std::to_array<Spelt<BoxFormat>>({{kXyxy, "xyxy"}, {kXywh, "xywh"}, {kCxcywh, "cxcywh"}});
};
template <>
struct Spelling<ChannelAxis> {
  using enum ChannelAxis;
  static constexpr auto kEntries =
      std::to_array<Spelt<ChannelAxis>>({{kLast, "last"}, {kFirst, "first"}});
};

template <typename Enum>
inline constexpr auto kNamesOf = [] {
  std::array<std::string_view, Spelling<Enum>::kEntries.size()> names;
  std::ranges::transform(Spelling<Enum>::kEntries, names.begin(), &Spelt<Enum>::name);
  return names;
}();

/// The value's place among kNamesOf, or their number if it has no name.
template <typename Enum>
std::size_t PlaceOf(Enum value) {
  const auto& entries = Spelling<Enum>::kEntries;
  return std::ranges::find(entries, value, &Spelt<Enum>::value) - entries.begin();
}

template <typename Enum>
std::string_view Spell(Enum value) {
  return kNamesOf<Enum>.at(PlaceOf(value));
}

template <typename Enum>
std::optional<Enum> FromName(std::string_view name) {
  const auto& entries = Spelling<Enum>::kEntries;
  const auto* found = std::ranges::find(entries, name, &Spelt<Enum>::name);
  return found == entries.end() ? std::nullopt : std::optional(found->value);
}

}  // namespace sureload
