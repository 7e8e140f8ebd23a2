#include "tools/command/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "loader/io/block_sums.h"
#include "loader/io/seek_file.h"
#include "os/descriptor.h"
#include "os/file_status.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

// The first and the last bytes of a file.
struct FileEnds {
  std::string head;
  std::string tail;
};

FileEnds ReadEnds(const std::string& path, std::uint64_t size) {
  const Descriptor file = Descriptor::Open(path, O_RDONLY | O_NONBLOCK);
  const std::uint64_t length = std::min<std::uint64_t>(size, 1024);
  const auto read = [&](std::uint64_t offset) {
    std::string bytes(length, '\0');
    bytes.resize(std::max<std::int64_t>(file.ReadAt(offset, bytes), 0));
    return bytes;
  };
  return {read(0), read(size - length)};
}

bool IsPageTitled(std::string_view head, std::string_view title) {
  return head.starts_with("<!DOCTYPE html>") &&
         head.find(fmt::format("<title>sureload {}</title>", title)) != std::string_view::npos;
}

// Unlike NumPy, WriteNpz marks every name as UTF-8 and ends even a small file as zip64.
bool IsSavedBatch(const FileEnds& ends) {
  using namespace std::string_view_literals;
  constexpr std::size_t kLocatorFromEnd = 42;
  return ends.head.starts_with("PK\3\4\x2d\0\0\x08\0\0\0\0\x21\0"sv) &&
         ends.tail.size() >= kLocatorFromEnd &&
         ends.tail.substr(ends.tail.size() - kLocatorFromEnd).starts_with("PK\6\7");
}

bool IsSideFile(std::string_view head, const SideFormat& format) {
  return head.starts_with(format.magic.substr(0, format.magic.find('\t') + 1));
}

}  // namespace

void RefuseToOverwrite(const std::string& path, Output kind) {
  const auto status = StatusOf(path);
  // What is no regular file is refused by the writer.
  if (!status || !S_ISREG(status->st_mode) || status->st_size == 0) return;
  const FileEnds ends = ReadEnds(path, status->st_size);
  const auto require = [&](bool ours, std::string_view what, std::string_view flag) {
    if (ours) return;
    throw SpecError(fmt::format(
        "{} is there already and is no {} that sureload wrote, so it is left as it is; give {} "
        "another name, or remove that file",
        path, what, flag));
  };
  switch (kind) {
    case Output::kReport: return require(IsPageTitled(ends.head, "report"), "report", "--html");
    case Output::kPreview:
      return require(IsPageTitled(ends.head, "preview"), "preview", "--preview");
    case Output::kBatch: return require(IsSavedBatch(ends), "batch", "--save");
    case Output::kBlocks:
      return require(IsSideFile(ends.head, kBlockFormat), "file of block checksums",
                     "the manifest");
    case Output::kSeekTables:
      return require(IsSideFile(ends.head, kSeekFormat), "file of seek tables", "the manifest");
  }
}

}  // namespace sureload
