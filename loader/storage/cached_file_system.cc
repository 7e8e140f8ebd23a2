#include "loader/storage/cached_file_system.h"

#include <fmt/format.h>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>
#include "loader/io/file_part.h"
#include "loader/storage/cache_folder.h"

namespace sureload {
namespace {

// `size` exceeds the bytes if the read ended early, which the reader must see.
class Copy : public File {
 public:
  Copy(std::string bytes, std::uint64_t size, std::string_view bypass)
      : bytes_(std::move(bytes)), size_(size), bypass_(bypass) {}

  std::uint64_t Size() override { return size_; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    return offset < bytes_.size()
               ? bytes_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset)
               : 0;
  }
  [[nodiscard]] std::string_view bypass() const override { return bypass_; }

 private:
  std::string bytes_;
  std::uint64_t size_;
  std::string bypass_;
};

class Cached : public FileSystem {
 public:
  Cached(std::shared_ptr<FileSystem> storage, const Spec& spec, std::string origin)
      : storage_(std::move(storage)),
        folder_(spec.cache),
        largest_(spec.limits.file_bytes),
        origin_(std::move(origin)) {}

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override {
    return Through(fmt::format("{}\n{}", origin_, path), cache,
                   [&] { return storage_->Open(path, cache); });
  }
  std::unique_ptr<File> OpenPart(const std::string& path, std::uint64_t offset, std::uint64_t size,
                                 Cache cache) override {
    return Through(fmt::format("{} {} {}\n{}", origin_, offset, size, path), cache,
                   [&] { return storage_->OpenPart(path, offset, size, cache); });
  }
  std::vector<DirectoryEntry> List(const std::string& directory) override {
    return storage_->List(directory);
  }
  bool HasEntries(const std::string& root) override { return storage_->HasEntries(root); }

 private:
  std::unique_ptr<File> Through(const std::string& key, Cache cache,
                                const std::function<std::unique_ptr<File>()>& open) const {
    if (auto bytes = cache == Cache::kUse ? folder_.Get(key) : std::nullopt) {
      const std::uint64_t size = bytes->size();
      return std::make_unique<Copy>(std::move(*bytes), size, "");
    }
    std::unique_ptr<File> file = open();
    const std::uint64_t size = file->Size();
    if (size > largest_ || !folder_.Admits(size)) return file;
    std::string bytes(size, '\0');
    bytes.resize(ReadUpTo(*file, 0, std::as_writable_bytes(std::span(bytes))));
    if (bytes.size() == size) folder_.Put(key, bytes);
    return std::make_unique<Copy>(std::move(bytes), size, file->bypass());
  }

  std::shared_ptr<FileSystem> storage_;
  CacheFolder folder_;
  std::uint64_t largest_;
  std::string origin_;
};

}  // namespace

std::shared_ptr<FileSystem> WithCache(std::shared_ptr<FileSystem> storage, const Spec& spec,
                                      std::string origin) {
  return std::make_shared<Cached>(std::move(storage), spec, std::move(origin));
}

}  // namespace sureload
