#pragma once

#include <functional>
#include <memory>

#include "loader/pipeline/cache/decoded_cache.h"

namespace sureload {

/// A sample's dealings with the decoded cache. What may block runs on the reader's threads, within
/// their deadline. A cache that hangs or cannot be written costs decodes, and is warned of.
class SampleCache {
 public:
  /// With `measure`, it makes every entry to learn its size, and neither recalls nor stores any.
  /// `dataset` and `reader` must outlive it. Throws OutageError.
  SampleCache(const Dataset& dataset, Reader& reader, bool measure);

  /// Fills in Sample::cached, and marks the files that need not be read. Those that the manifest
  /// lacks must have been read. One that this run has yet to compare with its entries is left to
  /// the reader, which takes nothing of it if it is unchanged. `done` is as for a read.
  void Recall(Sample& sample, bool urgent, std::weak_ptr<const void> wanted,
              const Reader::Done& done) const;
  /// Marks those files too, once the reader is done with them.
  static void SpareUnchangedFiles(Sample& sample);
  /// Has a file decoded after all, because its bytes have changed.
  static void Distrust(Sample& sample, std::size_t file);
  /// Settles the suspicions of files that were spared, as the reads behind their entries did. Only
  /// its own bytes can have a file rejected, so it returns true if some must now be read.
  static bool DoubtSparedFiles(Sample& sample);
  /// Stores the new entries and stamps of a sample that has passed, and whose files are settled.
  /// Returns false if there are none, and then `done` is not called.
  bool Store(Sample& sample, const Reader::Done& done) const;

  [[nodiscard]] const DecodedCache& cache() const { return *cache_; }

 private:
  // `then` is told whether `work` ended well.
  void Run(std::function<void()> work, bool urgent, std::function<void(bool)> then,
           const Reader::Done& done) const;
  void CompareBeforeSparing(Sample& sample, std::size_t file) const;
  [[nodiscard]] std::vector<DecodedCache::Stamped> TakeStamps(Sample& sample) const;
  void Warn(const std::string& warning) const;

  const Dataset& dataset_;
  Reader& reader_;
  bool measure_;
  std::shared_ptr<DecodedCache> cache_;
};

}  // namespace sureload
