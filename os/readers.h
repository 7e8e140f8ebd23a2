#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <system_error>

// Who may read what we write. All of it is its owner's alone, unless it is opened to Readers.

namespace sureload {

/// Who may read a file besides its owner. By default, nobody.
struct Readers {
  bool everyone = false;
  /// Counts only if not everyone may.
  std::optional<gid_t> group;

  /// Leaves those who are among `other` too.
  void Narrow(const Readers& other);
};

/// By the file's own mode. Everyone, if there is no such file.
Readers ReadersOf(const std::string& path);

/// Finds who may read all of a dataset's files, going by their modes and by those of their folders.
class DataReaders {
 public:
  /// Folders that are above `output` too are passed over, since they guard both alike.
  DataReaders(const std::string& root, const std::string& output);

  /// `path` is relative to the root, or absolute. It may block.
  void Add(const std::string& path);
  [[nodiscard]] const Readers& readers() const { return readers_; }

 private:
  void AddFolder(const std::string& folder);

  std::string root_;
  std::string output_folder_;
  std::set<std::string> seen_;
  Readers readers_{.everyone = true};
};

/// Lets `readers` read a private file, as far as the umask and the mode `most` allow. Where the
/// file system cannot do that, the file stays private.
void ShareWith(int descriptor, const Readers& readers, mode_t most);

/// Makes a folder that only its owner can enter, or closes one that is there. The folders above it
/// are made as usual.
std::error_code MakePrivateFolder(const std::string& path);

}  // namespace sureload
