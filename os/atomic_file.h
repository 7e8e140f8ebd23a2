#pragma once

#include <string>
#include <string_view>

#include "os/descriptor.h"
#include "os/readers.h"

namespace sureload {

/// A file that appears whole or not at all. Until Commit it has no name, where the file system
/// allows that, so that even kill -9 leaves nothing behind. Methods throw OutageError.
class AtomicFile {
 public:
  /// `role` names it in errors, as in "manifest".
  AtomicFile(std::string path, std::string role);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes) const { Require(file_.Write(bytes)); }
  /// Those of `readers` get to read it who could read the file that it replaces.
  void Commit(Readers readers = {});

 private:
  void Require(bool succeeded) const;

  std::string path_;
  std::string role_;
  std::string temporary_;
  Descriptor file_;
  bool named_ = false;
};

}  // namespace sureload
