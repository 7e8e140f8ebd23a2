#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sureload/sureload.h"

namespace sureload {

/// Files in memory below "/data", with a page cache that can be poisoned and opens that can fail.
class FakeStorage : public FileSystem {
 public:
  /// What one open of a file does, in place of working.
  struct Mishap {
    int error = 0;
    bool hang = false;
    bool end_early = false;
    bool zeros = false;
  };

  void Put(const std::string& path, std::string bytes);
  void Remove(const std::string& path);
  /// Cached reads give `bytes` until one goes past the cache.
  void Poison(const std::string& path, std::string bytes);
  void Plan(const std::string& path, Mishap mishap, int times = 1);
  /// What every file gives as File::version.
  void set_version(std::string version) { version_ = std::move(version); }
  void Unmount();
  void ReleaseHungReads();
  /// Blocks until `count` opens have begun in all.
  void AwaitOpens(int count);

  /// Mishaps and poisoned reads that were served.
  int fired();
  std::uint64_t bytes_read() { return *bytes_read_; }
  int opens(const std::string& path = "");
  std::map<std::string, std::string> files();

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override;
  std::vector<DirectoryEntry> List(const std::string& directory) override;

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> files_;
  std::map<std::string, std::string> poison_;
  std::map<std::string, std::deque<Mishap>> mishaps_;
  std::map<std::string, int> opens_;
  std::shared_ptr<std::atomic<std::uint64_t>> bytes_read_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::string version_;
  int fired_ = 0;
  bool released_ = false;
};

}  // namespace sureload
