#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace sureload {

/// A short hash of a delivered batch, which tells a replay whether it has built the same one. It is
/// this short as the log holds one for each step. How it is made is part of the log's format.
using Fingerprint = std::uint16_t;
inline constexpr Fingerprint kNoFingerprint = 0;

constexpr Fingerprint ToFingerprint(std::uint64_t hash) {
  return static_cast<Fingerprint>(hash % 0xffff + 1);
}

/// Those of a loader's latest steps.
class Fingerprints {
 public:
  void Add(std::int64_t epoch, std::int64_t step, Fingerprint fingerprint);
  void Clear() { steps_.clear(); }
  /// Of the last time that the step was taken.
  [[nodiscard]] Fingerprint Of(std::int64_t epoch, std::int64_t step) const;
  /// For an `epoch` record: four hex digits for each of the epoch's last `count` steps, or as many
  /// as are kept. Empty if none has a fingerprint.
  [[nodiscard]] std::string Digits(std::int64_t epoch, std::int64_t count) const;

 private:
  struct Step {
    std::int64_t epoch;
    std::int64_t step;
    Fingerprint fingerprint;
  };
  std::deque<Step> steps_;
};

/// From such digits. `back` is 0 for the last step.
Fingerprint FingerprintIn(std::string_view digits, std::int64_t back);

}  // namespace sureload
