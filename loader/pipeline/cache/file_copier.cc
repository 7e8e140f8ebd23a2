#include "loader/pipeline/cache/file_copier.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "loader/storage/cached_file_system.h"

namespace sureload {

// It owns all that it touches, and lives until its thread is back.
class FileCopier::Write {
 public:
  Write(std::shared_ptr<const CachedFileSystem> cache, std::vector<FileCopy> copies,
        std::shared_ptr<std::atomic<int>> hung)
      : cache_(std::move(cache)), copies_(std::move(copies)), hung_(std::move(hung)) {}
  Write(const Write&) = delete;
  Write& operator=(const Write&) = delete;
  ~Write() { *hung_ -= late_ ? 1 : 0; }

  void Run() const {
    for (const FileCopy& copy : copies_) {
      if (*hung_ == 0) cache_->Keep(copy);
    }
  }
  void NoteLate() {
    late_ = true;
    ++*hung_;
  }

 private:
  std::shared_ptr<const CachedFileSystem> cache_;
  std::vector<FileCopy> copies_;
  std::shared_ptr<std::atomic<int>> hung_;
  bool late_ = false;
};

bool FileCopier::Keep(const Sample& sample, const Reader::Done& done) const {
  if (*hung_ > 0) return false;
  const std::shared_ptr<const CachedFileSystem>& cache = dataset_.storage.copies;
  std::vector<FileCopy> copies;
  for (const Sample::FileState& file : sample.files) {
    if (auto copy = cache->CopyOf(file.read)) copies.push_back(std::move(*copy));
  }
  if (copies.empty()) return false;
  const auto write = std::make_shared<Write>(cache, std::move(copies), hung_);
  const auto late = [this, write, done](int) {
    write->NoteLate();
    try {
      dataset_.cache_warning.Raise(
          0, fmt::format("the cache {} did not answer within {} s (io.timeout), and takes no "
                         "copies until it does",
                         dataset_.spec.cache.path, dataset_.spec.io.timeout));
    } catch (...) {
      return done(std::current_exception());
    }
    done(nullptr);
  };
  reader_.Run({[write] { write->Run(); }, done, late}, true);
  return true;
}

}  // namespace sureload
