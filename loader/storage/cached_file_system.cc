#include "loader/storage/cached_file_system.h"

#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loader/io/read_context.h"
#include "loader/syntax/text_file.h"

namespace sureload {
namespace {

using Time = std::chrono::system_clock::time_point;
// A copy is the time that the file last changed, or 0 if that is unknown, and then its bytes.
constexpr std::size_t kTimeSize = sizeof(Time::rep);

class Copy : public File {
 public:
  explicit Copy(std::string copy) : copy_(std::move(copy)) {}

  std::uint64_t Size() override { return copy_.size() - kTimeSize; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    return kTimeSize + offset < copy_.size()
               ? copy_.copy(reinterpret_cast<char*>(out.data()), out.size(), kTimeSize + offset)
               : 0;
  }
  [[nodiscard]] std::optional<Time> modified() const override {
    Time::rep ticks = 0;
    std::memcpy(&ticks, copy_.data(), kTimeSize);
    return ticks == 0 ? std::nullopt : std::optional(Time(Time::duration(ticks)));
  }

 private:
  std::string copy_;
};

}  // namespace

CachedFileSystem::CachedFileSystem(std::shared_ptr<FileSystem> storage, const Spec& spec,
                                   std::function<std::string(const std::string&)> key_of)
    : storage_(std::move(storage)),
      root_(spec.root),
      folder_(spec.cache),
      key_of_(std::move(key_of)) {}

std::unique_ptr<File> CachedFileSystem::Open(const std::string& path, Cache cache) {
  if (cache == Cache::kBypass) {
    folder_.Remove(key_of_(path));
  } else if (auto copy = folder_.Get(key_of_(path)); copy && copy->size() >= kTimeSize) {
    ReadContext::NoteCopy();
    return std::make_unique<Copy>(std::move(*copy));
  }
  return storage_->Open(path, cache);
}

std::optional<FileCopy> CachedFileSystem::CopyOf(const FileRead& read) const {
  if (!read.bytes || read.from_copy || read.fault || read.doubt || !folder_.Admits(read.size))
    return std::nullopt;
  const Time::rep ticks = read.modified.value_or(Time()).time_since_epoch().count();
  FileCopy copy{key_of_(JoinPath(root_, read.path)),
                std::string(reinterpret_cast<const char*>(&ticks), kTimeSize)};
  copy.content += read.bytes->text();
  return copy;
}

void CachedFileSystem::Keep(const FileCopy& copy) const {
  if (!folder_.Has(copy.key)) folder_.Put(copy.key, copy.content);
}

}  // namespace sureload
