#pragma once

#include <cstdint>
#include <optional>

#include "sureload/record.h"

namespace sureload {

/// What else goes on in the process during one try at a sample, in any loader. A thread of a
/// library's pool may be reading for any sample that is under way.
class ConcurrentSamples {
 public:
  /// For code that is no sample, it reports nothing and disturbs nobody.
  explicit ConcurrentSamples(bool is_sample);
  ConcurrentSamples(const ConcurrentSamples&) = delete;
  ConcurrentSamples& operator=(const ConcurrentSamples&) = delete;
  ~ConcurrentSamples() { Leave(); }

  /// Takes damage that was met by a thread which is no sample's own.
  static void Disturb(Finding finding);
  [[nodiscard]] bool disturbed() const;
  /// The last such damage since the try began.
  [[nodiscard]] std::optional<Finding> Disturbance() const;

  /// Ends the try. Returns whether another was under way at any time during it.
  bool Leave();

 private:
  struct Samples;
  static Samples& OfTheProcess();

  // Null once it has left.
  Samples* all_;
  bool found_others_ = false;
  std::uint64_t arrival_ = 0;
  std::uint64_t disturbances_before_ = 0;
};

}  // namespace sureload
