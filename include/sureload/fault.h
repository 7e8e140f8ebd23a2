#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "sureload/array.h"
#include "sureload/export.h"

namespace sureload {

/// Why a sample is bad. docs/reasons.md describes each.
enum class Reason : std::uint8_t {
  kMissing,
  kUnreadable,
  kTimeout,
  kChecksum,
  kEmpty,
  kWrongFormat,
  kUnsupported,
  kTruncated,
  kCorrupt,
  kSuspect,
  kTooLarge,
  kDtype,
  kShape,
  kNonFinite,
  kRange,
  kValues,
  kSparse,
  kOverflow,
  kException,
  kCrash,
  kCustom,
  kAmbiguous,
};

/// The code used in specs and logs, such as "non_finite".
SURELOAD_API std::string_view Name(Reason reason);

/// Some of a file's bytes.
struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + length; }
};

/// What is wrong with one file or field.
struct Fault {
  Reason reason = Reason::kCustom;
  std::string message;
  /// For a broken rule: what it asks for, what was there, and the first bad index on axis 0.
  std::string expected;
  std::string found;
  std::optional<std::int64_t> row;
  /// From a codec: what it could decode in spite of the fault. The `keep` action delivers this.
  std::optional<Array> remains;
  /// Where in the file the fault lies, if that is known.
  std::optional<ByteRange> range;
  /// The sample used only a part of the file, so other samples may load from the rest.
  bool partial = false;
  /// Set if the files are sound, and it is the spec that leaves a doubt: the setting that ends it.
  std::string remedy;
};

/// A value, or the fault that prevented it.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Fault fault) : state_(std::move(fault)) {}

  [[nodiscard]] bool ok() const { return state_.index() == 0; }
  [[nodiscard]] T& value() { return std::get<0>(state_); }
  [[nodiscard]] const T& value() const { return std::get<0>(state_); }
  [[nodiscard]] Fault& fault() { return std::get<1>(state_); }
  [[nodiscard]] const Fault& fault() const { return std::get<1>(state_); }

 private:
  std::variant<T, Fault> state_;
};

}  // namespace sureload
