#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/export.h"

namespace sureload {

/// An open file, used by one thread for one try. Methods report failure as FileSystem's do.
class SURELOAD_API File {
 public:
  virtual ~File() = default;

  virtual std::uint64_t Size() = 0;
  /// Reads up to `out.size()` bytes and returns the count; 0 means the end of the file.
  virtual std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) = 0;
  /// How the cache was bypassed, for the log. Empty if it was not.
  [[nodiscard]] virtual std::string_view bypass() const { return {}; }
  /// Differs whenever the contents may, like an ETag; empty if unknown. Valid after a read.
  [[nodiscard]] virtual std::string version() const { return {}; }
  /// When the file last changed, if the storage says.
  [[nodiscard]] virtual std::optional<std::chrono::system_clock::time_point> modified() const {
    return std::nullopt;
  }
};

/// What File::version and File::modified say.
struct FileVersion {
  std::string version;
  std::optional<std::chrono::system_clock::time_point> modified;
};

enum class Cache : std::uint8_t {
  kUse,
  /// Drop cached copies of the file, and read from the storage itself.
  kBypass,
};

struct DirectoryEntry {
  std::string name;
  bool is_directory = false;
  /// Equal for two ways to one directory, so that link loops end; 0 if there are no links. An entry
  /// named "." may give that of the listed directory itself.
  std::uint64_t identity = 0;
};

/// The one seam to storage. Called from many threads at once, and free to block: a call that
/// outlasts `io.timeout` is abandoned, and keeps its FileSystem alive until it returns.
///
/// Report failure by throwing std::system_error with an errno value. ENOENT and ENOTDIR mean
/// `missing`; ENOMEM, EMFILE and ENFILE stop the run; others are retried and end as `unreadable`.
/// Any other exception stops the run, and reaches the caller of Loader::Next.
class SURELOAD_API FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual std::unique_ptr<File> Open(const std::string& path, Cache cache) = 0;
  /// `size` bytes of a file from `offset` on, as for a shard's member. Reads end early if the file
  /// does. Override it where opening all of a large file is costly.
  virtual std::unique_ptr<File> OpenPart(const std::string& path, std::uint64_t offset,
                                         std::uint64_t size, Cache cache);
  /// What a read of the file would find now. A cache asks this once a run, and reads the file again
  /// if there is no version. Override it where opening a file is costly.
  virtual FileVersion PresentVersion(const std::string& path);
  virtual std::vector<DirectoryEntry> List(const std::string& directory) = 0;
  /// Whether `root` still holds anything. Asked before a file is blamed, to tell an outage from a
  /// bad sample. Override it where listing is costly.
  virtual bool HasEntries(const std::string& root) { return !List(root).empty(); }
};

/// The machine's own files, through POSIX calls. It never writes.
SURELOAD_API std::shared_ptr<FileSystem> LocalFileSystem();

}  // namespace sureload
