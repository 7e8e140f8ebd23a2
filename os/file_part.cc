#include "os/file_part.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace sureload {
namespace {

class Part : public File {
 public:
  Part(std::shared_ptr<File> whole, std::uint64_t offset, std::uint64_t size)
      : whole_(std::move(whole)), offset_(offset), size_(size) {}

  std::uint64_t Size() override { return size_; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= size_) return 0;
    return whole_->ReadAt(offset_ + offset, out.first(std::min(out.size(), size_ - offset)));
  }
  [[nodiscard]] std::string_view bypass() const override { return whole_->bypass(); }
  [[nodiscard]] std::string version() const override { return whole_->version(); }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
    return whole_->modified();
  }

 private:
  std::shared_ptr<File> whole_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace

std::unique_ptr<File> PartOf(std::shared_ptr<File> whole, std::uint64_t offset,
                             std::uint64_t size) {
  return std::make_unique<Part>(std::move(whole), offset, size);
}

std::size_t ReadUpTo(File& file, std::uint64_t offset, std::span<std::byte> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    const std::size_t count = file.ReadAt(offset + done, out.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

std::unique_ptr<File> FileSystem::OpenPart(const std::string& path, std::uint64_t offset,
                                           std::uint64_t size, Cache cache) {
  return PartOf(Open(path, cache), offset, size);
}

FileVersion FileSystem::PresentVersion(const std::string& path) {
  const std::unique_ptr<File> file = Open(path, Cache::kUse);
  std::array<std::byte, 1> first{};
  file->ReadAt(0, first);
  return {file->version(), file->modified()};
}

}  // namespace sureload
