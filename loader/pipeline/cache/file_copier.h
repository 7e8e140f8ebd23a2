#pragma once

#include <atomic>
#include <memory>

#include "loader/io/reader.h"
#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"

namespace sureload {

/// Fills the file cache on the reader's threads, with a deadline that is not that of any read. A
/// cache that hangs gets no copies for as long as that lasts, and is warned of.
class FileCopier {
 public:
  /// Both must outlive it, and `dataset` must have a file cache.
  FileCopier(const Dataset& dataset, Reader& reader) : dataset_(dataset), reader_(reader) {}

  /// Copies the files of a sample that has passed. Returns false if there are none to copy, and
  /// then `done` is not called. Otherwise it is as for a read.
  [[nodiscard]] bool Keep(const Sample& sample, const Reader::Done& done) const;

 private:
  class Write;

  const Dataset& dataset_;
  Reader& reader_;
  // Writes that have passed their deadline, and not ended.
  std::shared_ptr<std::atomic<int>> hung_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace sureload
