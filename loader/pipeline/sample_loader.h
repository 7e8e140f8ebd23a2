#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"

namespace sureload {

class DecodedCache;

/// Loads single samples in the background: reads on the reader's threads, all else on a pool of its
/// own. Files that give a fault are read again before they are blamed. Thread-safe.
class SampleLoader {
 public:
  /// Called on a background thread, with an exception if the run cannot go on. Must not throw.
  using Done = std::function<void(Sample&, std::exception_ptr)>;

  struct Request {
    Sample sample;
    /// Goes before others that wait.
    bool urgent = false;
    /// Once this has expired, the sample is dropped with the reads that have not begun, and `done`
    /// may never be called.
    std::weak_ptr<const void> wanted;
    Done done;
  };

  /// What it does with the spec's decoded cache. See SampleCache for kMeasure.
  enum class Caching : std::uint8_t { kUse, kIgnore, kMeasure };
  struct Options {
    bool hash_all = false;
    Caching cache = Caching::kUse;
  };

  /// `threads` may be 0, for one on each usable CPU. `dataset` must outlive it. Throws OutageError
  /// if the cache cannot be opened.
  SampleLoader(const Dataset& dataset, int threads, const Options& options);
  SampleLoader(const Dataset& dataset, int threads) : SampleLoader(dataset, threads, Options{}) {}
  /// Drops what is in flight. Returns even while a read hangs.
  ~SampleLoader();

  void Load(Request request);
  /// Has a decode thread call `work` before the samples that wait. It must not throw.
  void Post(std::function<void()> work);

  /// Null if it uses none.
  [[nodiscard]] const DecodedCache* cache() const;
  [[nodiscard]] int threads() const;
  /// The time that decode threads have spent working, added up.
  [[nodiscard]] std::chrono::nanoseconds busy() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sureload
