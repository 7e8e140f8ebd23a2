#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "os/shared_block.h"
#include "values/flat.h"

// Large things that every rank of a machine would build alike are built once, and mapped by all.

namespace sureload {

/// Writes an object's members to a shared block, or reads them from one, in the order of the calls.
/// Only the same build reads what it wrote.
class Snapshot {
 public:
  /// With null, it writes.
  explicit Snapshot(std::shared_ptr<const SharedBlock> block);

  [[nodiscard]] bool reading() const { return block_ != nullptr; }

  /// Takes plain values, strings, vectors, and what has a member `Transfer(Snapshot&)`.
  template <typename... Members>
  void operator()(Members&... members) {
    (Take(members), ...);
  }

  /// Ends the writing. See SharedBlock::Publish.
  std::shared_ptr<const SharedBlock> Publish(const std::string& name);

 private:
  void TakeBytes(void* bytes, std::size_t size);
  const void* TakeArray(void* own, std::size_t size);

  template <typename T>
  void Take(T& member) {
    if constexpr (requires { member.Transfer(*this); }) {
      member.Transfer(*this);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      TakeBytes(&member, sizeof member);
    } else {
      std::size_t size = member.size();
      Take(size);
      member.resize(size);
      for (auto& item : member) Take(item);
    }
  }

  template <typename T>
  void Take(Flat<T>& array) {
    std::size_t size = array.size();
    Take(size);
    const void* data = TakeArray(reading() ? nullptr : array.edit().data(), size * sizeof(T));
    if (reading()) array.View({static_cast<const T*>(data), size}, block_);
  }

  // A block is the size of the small values, those, and then the arrays.
  std::string small_;
  std::vector<std::span<std::byte>> arrays_;
  std::shared_ptr<const SharedBlock> block_;
  std::size_t next_small_ = 0;
  std::size_t next_array_ = 0;
};

/// Tells a regular file from all others, and from its own earlier states. Empty if it is none.
std::string IdentityOfFile(const std::string& path);
/// Whether what is built from that file is large enough to be shared.
bool IsWorthSharing(const std::string& path);

/// Fills an object, through `transfer`, from a process that has built it for the same `key`. If
/// none has, it calls `build`, and shares the result. `key` must say all that the result depends
/// on. `waiting` is called again and again while another process builds.
void BuildOnce(
    const std::string& key, const std::function<void()>& build,
    const std::function<void(Snapshot&)>& transfer, const std::function<void()>& waiting = [] {});

}  // namespace sureload
