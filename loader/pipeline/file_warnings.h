#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <vector>

namespace sureload {

/// The first warning that each field's files gave, from the decoding threads to whoever tells the
/// user. Thread-safe, and free of locks so that it survives a fork.
class FileWarnings {
 public:
  explicit FileWarnings(std::size_t fields) : slots_(fields) {}
  FileWarnings(const FileWarnings&) = delete;
  FileWarnings& operator=(const FileWarnings&) = delete;
  ~FileWarnings();

  void Raise(std::size_t field, const std::string& path, const std::string& warning);
  /// For a warning that is whole as it is.
  void Raise(std::size_t slot, const std::string& warning);
  /// Those that no call has returned yet.
  std::vector<std::string> Take();

 private:
  struct Slot {
    std::atomic<const std::string*> text = nullptr;
    std::atomic<bool> taken = false;
  };

  std::vector<Slot> slots_;
};

}  // namespace sureload
