#include "loader/storage/cached_file_system.h"

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loader/io/read_context.h"
#include "loader/io/stamp.h"
#include "loader/syntax/text_file.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

using Time = std::chrono::system_clock::time_point;
// A copy is its source's stamp, the time that it last changed, and its bytes. The version is part
// of each key, so copies of another are never found, and go when their room is needed.
constexpr std::string_view kCopyVersion = "2\n";
constexpr std::size_t kCopyHead = 16;
// The memory holds 16 files for each. Any further ones are compared at each use.
constexpr std::int64_t kRememberedCopies = 1 << 20;

std::uint64_t MemoryKeyOf(const std::string& key, std::string_view copy) {
  return ReadMemory::KeyOf(key, copy.size(), copy.substr(0, kCopyHead));
}

class Copy : public File {
 public:
  explicit Copy(std::string copy) : copy_(std::move(copy)) {}

  std::uint64_t Size() override { return copy_.size() - kCopyHead; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    return kCopyHead + offset < copy_.size()
               ? copy_.copy(reinterpret_cast<char*>(out.data()), out.size(), kCopyHead + offset)
               : 0;
  }
  [[nodiscard]] std::optional<Time> modified() const override {
    const auto ticks =
        static_cast<Time::rep>(RecordReader(std::string_view(copy_).substr(8)).Number());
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
      key_of_(std::move(key_of)),
      current_(kRememberedCopies) {}

std::string CachedFileSystem::KeyOf(const std::string& path) const {
  return std::string(kCopyVersion) + key_of_(path);
}

bool CachedFileSystem::IsCurrent(const std::string& path, const std::string& key,
                                 std::string_view copy) {
  if (copy.size() < kCopyHead) return false;
  const std::uint64_t remembered = MemoryKeyOf(key, copy);
  if (current_.Find(remembered)) return true;
  const std::uint64_t stamp = RecordReader(copy).Number();
  if (stamp == 0 || stamp != StampOf(storage_->PresentVersion(path))) return false;
  current_.Add(remembered, {});
  return true;
}

std::unique_ptr<File> CachedFileSystem::Open(const std::string& path, Cache cache) {
  const std::string key = KeyOf(path);
  auto copy = cache == Cache::kUse ? folder_.Get(key) : std::nullopt;
  if (copy && IsCurrent(path, key, *copy)) {
    ReadContext::NoteCopy();
    return std::make_unique<Copy>(std::move(*copy));
  }
  if (copy || cache == Cache::kBypass) folder_.Remove(key);
  return storage_->Open(path, cache);
}

std::optional<FileCopy> CachedFileSystem::CopyOf(const FileRead& read) const {
  if (!read.bytes || read.from_copy || read.fault || !folder_.Admits(read.size))
    return std::nullopt;
  const Time::rep ticks = read.modified.value_or(Time()).time_since_epoch().count();
  FileCopy copy{KeyOf(JoinPath(root_, read.path)),
                RecordWriter().Number(read.stamp).Number(ticks).bytes()};
  copy.content += read.bytes->text();
  return copy;
}

void CachedFileSystem::Keep(const FileCopy& copy) const {
  if (!folder_.Has(copy.key)) folder_.Put(copy.key, copy.content);
  current_.Add(MemoryKeyOf(copy.key, copy.content), {});
}

}  // namespace sureload
