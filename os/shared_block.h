#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.h"

namespace sureload {

/// Bytes that can no longer change, which this user's processes on one machine find by name and
/// map. They are in no folder, and go with the last process that holds them, however it ends.
class SharedBlock {
 public:
  /// Null if no process that we may look into holds one. A name has up to 64 letters and digits.
  static std::shared_ptr<const SharedBlock> Find(const std::string& name);
  /// The room that a piece takes in a block.
  static std::size_t Padded(std::size_t size) { return (size + 7) / 8 * 8; }
  /// Joins the pieces, each padded. To need no second copy's memory, it turns
  /// them into zeros as it goes. Null, with the pieces as they were, if the system has no such
  /// blocks. Throws std::bad_alloc.
  static std::shared_ptr<const SharedBlock> Publish(
      const std::string& name, const std::vector<std::span<std::byte>>& pieces);
  /// Whoever holds this is making the block. Not valid if another does; errno is then EADDRINUSE.
  static Descriptor Claim(const std::string& name);

  SharedBlock(Descriptor file, std::size_t size);
  SharedBlock(const SharedBlock&) = delete;
  SharedBlock& operator=(const SharedBlock&) = delete;
  ~SharedBlock();

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(data_), size_};
  }

 private:
  // Others find the block through it.
  Descriptor file_;
  void* data_;
  std::size_t size_;
};

}  // namespace sureload
