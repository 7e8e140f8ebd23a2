#include "loader/storage/cached_file_system.h"

#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loader/storage/cache_folder.h"
#include "os/file_part.h"

namespace sureload {
namespace {

using Time = std::chrono::system_clock::time_point;
// A copy is the time that the file last changed, or 0 if that is unknown, and then its bytes.
constexpr std::size_t kTimeSize = sizeof(Time::rep);

// `size` exceeds the bytes if the read ended early, which the reader must see.
class Copy : public File {
 public:
  Copy(std::string copy, std::uint64_t size, std::string_view bypass)
      : copy_(std::move(copy)), size_(size), bypass_(bypass) {}

  std::uint64_t Size() override { return size_; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    return kTimeSize + offset < copy_.size()
               ? copy_.copy(reinterpret_cast<char*>(out.data()), out.size(), kTimeSize + offset)
               : 0;
  }
  [[nodiscard]] std::string_view bypass() const override { return bypass_; }
  [[nodiscard]] std::optional<Time> modified() const override {
    Time::rep ticks = 0;
    std::memcpy(&ticks, copy_.data(), kTimeSize);
    return ticks == 0 ? std::nullopt : std::optional(Time(Time::duration(ticks)));
  }

 private:
  std::string copy_;
  std::uint64_t size_;
  std::string bypass_;
};

class Cached : public FileSystem {
 public:
  Cached(std::shared_ptr<FileSystem> storage, const Spec& spec,
         std::function<std::string(const std::string&)> key_of)
      : storage_(std::move(storage)),
        folder_(spec.cache),
        largest_(spec.limits.file_bytes),
        key_of_(std::move(key_of)) {}

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override {
    const std::string key = key_of_(path);
    if (auto copy = cache == Cache::kUse ? folder_.Get(key) : std::nullopt;
        copy && copy->size() >= kTimeSize) {
      const std::uint64_t size = copy->size() - kTimeSize;
      return std::make_unique<Copy>(std::move(*copy), size, "");
    }
    std::unique_ptr<File> file = storage_->Open(path, cache);
    const std::uint64_t size = file->Size();
    if (size > largest_ || !folder_.Admits(size)) return file;
    std::string copy(kTimeSize + size, '\0');
    copy.resize(kTimeSize +
                ReadUpTo(*file, 0, std::as_writable_bytes(std::span(copy)).subspan(kTimeSize)));
    const Time::rep ticks = file->modified().value_or(Time()).time_since_epoch().count();
    std::memcpy(copy.data(), &ticks, kTimeSize);
    if (copy.size() == kTimeSize + size) folder_.Put(key, copy);
    return std::make_unique<Copy>(std::move(copy), size, file->bypass());
  }

  std::vector<DirectoryEntry> List(const std::string& directory) override {
    return storage_->List(directory);
  }
  bool HasEntries(const std::string& root) override { return storage_->HasEntries(root); }

 private:
  std::shared_ptr<FileSystem> storage_;
  CacheFolder folder_;
  std::uint64_t largest_;
  std::function<std::string(const std::string&)> key_of_;
};

}  // namespace

std::shared_ptr<FileSystem> WithCache(std::shared_ptr<FileSystem> storage, const Spec& spec,
                                      std::function<std::string(const std::string&)> key_of) {
  return std::make_shared<Cached>(std::move(storage), spec, std::move(key_of));
}

}  // namespace sureload
