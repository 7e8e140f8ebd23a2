#include "tests/cpp/fake_storage.h"

#include <algorithm>
#include <system_error>

namespace sureload {
namespace {

constexpr std::string_view kRoot = "/data/";

class FakeFile : public File {
 public:
  FakeFile(std::string bytes, std::size_t size, Cache cache,
           std::shared_ptr<std::atomic<std::uint64_t>> bytes_read, std::string version)
      : bytes_(std::move(bytes)),
        size_(size),
        cache_(cache),
        bytes_read_(std::move(bytes_read)),
        version_(std::move(version)) {}

  std::uint64_t Size() override { return size_; }
  // Every read is short, as is legal.
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= bytes_.size()) return 0;
    const std::size_t count = bytes_.copy(reinterpret_cast<char*>(out.data()),
                                          std::min<std::size_t>(out.size(), 37), offset);
    *bytes_read_ += count;
    return count;
  }
  [[nodiscard]] std::string_view bypass() const override {
    return cache_ == Cache::kBypass ? "fake" : "";
  }
  [[nodiscard]] std::string version() const override { return version_; }

 private:
  std::string bytes_;
  std::size_t size_;
  Cache cache_;
  std::shared_ptr<std::atomic<std::uint64_t>> bytes_read_;
  std::string version_;
};

}  // namespace

void FakeStorage::Put(const std::string& path, std::string bytes) {
  const std::scoped_lock lock(mutex_);
  files_[path] = std::move(bytes);
}

void FakeStorage::Remove(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  files_.erase(path);
}

void FakeStorage::Poison(const std::string& path, std::string bytes) {
  const std::scoped_lock lock(mutex_);
  poison_[path] = std::move(bytes);
}

void FakeStorage::Plan(const std::string& path, Mishap mishap, int times) {
  const std::scoped_lock lock(mutex_);
  mishaps_[path].insert(mishaps_[path].end(), times, mishap);
}

void FakeStorage::Unmount() {
  const std::scoped_lock lock(mutex_);
  files_.clear();
}

void FakeStorage::ReleaseHungReads() {
  const std::scoped_lock lock(mutex_);
  released_ = true;
  changed_.notify_all();
}

void FakeStorage::AwaitOpens(int count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return opens_[""] >= count; });
}

int FakeStorage::fired() {
  const std::scoped_lock lock(mutex_);
  return fired_;
}

int FakeStorage::opens(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  return opens_[path];
}

std::map<std::string, std::string> FakeStorage::files() {
  const std::scoped_lock lock(mutex_);
  return files_;
}

std::unique_ptr<File> FakeStorage::Open(const std::string& path, Cache cache) {
  const std::string name = path.substr(kRoot.size());
  std::unique_lock lock(mutex_);
  ++opens_[name];
  ++opens_[""];
  changed_.notify_all();
  Mishap mishap;
  if (auto& planned = mishaps_[name]; !planned.empty()) {
    mishap = planned.front();
    planned.pop_front();
    ++fired_;
  }
  if (mishap.hang) changed_.wait(lock, [this] { return released_; });
  if (mishap.error != 0 || !files_.contains(name))
    throw std::system_error(mishap.error != 0 ? mishap.error : ENOENT, std::generic_category());
  if (cache == Cache::kBypass) poison_.erase(name);
  fired_ += static_cast<int>(poison_.count(name));
  std::string bytes = poison_.contains(name) ? poison_[name] : files_[name];
  if (mishap.zeros) std::ranges::fill(bytes, 0);
  return std::make_unique<FakeFile>(
      bytes.substr(0, mishap.end_early ? bytes.size() / 2 : bytes.size()), bytes.size(), cache,
      bytes_read_, version_);
}

std::vector<DirectoryEntry> FakeStorage::List(const std::string& directory) {
  const std::string prefix = (directory + "/").substr(kRoot.size());
  std::vector<DirectoryEntry> entries;
  for (const auto& [path, bytes] : files()) {
    if (!path.starts_with(prefix)) continue;
    const std::size_t slash = path.find('/', prefix.size());
    const std::string name = path.substr(prefix.size(), slash - prefix.size());
    if (entries.empty() || entries.back().name != name)
      entries.push_back({name, slash != std::string::npos});
  }
  return entries;
}

}  // namespace sureload
