#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <vector>

namespace sureload {

/// The first warning of each kind, from the loading threads to whoever tells the user. Thread-safe,
/// and free of locks so that it survives a fork.
class FileWarnings {
 public:
  explicit FileWarnings(std::size_t kinds) : slots_(kinds) {}
  FileWarnings(const FileWarnings&) = delete;
  FileWarnings& operator=(const FileWarnings&) = delete;
  ~FileWarnings();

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
