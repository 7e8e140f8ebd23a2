#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "loader/pipeline/sample_loader.h"

namespace sureload {

/// Loads a sequence of samples ahead of its user, and hands them over in order. For one thread.
class SampleStream {
 public:
  enum class Keep : std::uint8_t {
    kValues,
    /// Free the bytes and arrays at once; only verdicts, hashes, dtypes and shapes are wanted.
    kVerdicts,
    /// The same, for voters. See Sample::voter.
    kEvidence,
  };

  /// Both must outlive it.
  SampleStream(const Dataset& dataset, SampleLoader& loader, Keep keep);

  void Push(Candidate candidate, std::uint64_t key = 0);
  /// Whether enough is in flight to keep storage and CPUs busy, within `prefetch.bytes`.
  [[nodiscard]] bool full() const;
  [[nodiscard]] bool empty() const { return waiting_.empty(); }
  /// The oldest sample, or nothing if it takes longer than `timeout`. Throws what loading it threw.
  std::optional<Sample> Pop(std::chrono::nanoseconds timeout);

 private:
  struct Pending;

  const Dataset& dataset_;
  SampleLoader& loader_;
  Keep keep_;
  std::deque<std::shared_ptr<Pending>> waiting_;
  std::uint64_t largest_ = 0;
};

/// The bytes that a sample's files and values take.
std::uint64_t Footprint(const Sample& sample);

}  // namespace sureload
