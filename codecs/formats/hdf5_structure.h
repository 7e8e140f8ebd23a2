#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "codecs/byte_view.h"

namespace sureload {

/// Holds the sizes, counts and addresses in an HDF5 file's headers against the room that they have.
/// Those that h5py writes by default have no checksum, and libhdf5 believes them: it runs past its
/// buffers, or round in circles. So each object passes here before libhdf5 is asked to open it.
class Hdf5Structure {
 public:
  /// `superblock` is where the signature stands. The bytes must outlive this.
  Hdf5Structure(Bytes file, std::uint64_t superblock);

  [[nodiscard]] std::uint64_t root() const { return root_; }

  /// Looks at the object's header and at its index of members or chunks, but not at the members.
  std::optional<Fault> FindDamage(std::uint64_t address);

 private:
  class Cursor;
  struct Object;

  [[nodiscard]] Cursor At(std::uint64_t address) const;
  /// The same for a part that only one other may lead to.
  Cursor Visit(std::uint64_t address);
  void CheckObject(std::uint64_t address);
  void CheckMessage(std::uint64_t type, Cursor body, Object& object);
  void CheckLayout(Cursor body, Object& object);
  Bytes CheckHeap(std::uint64_t address);
  void CheckGroupNode(std::uint64_t address, Bytes names, std::uint64_t level_above);
  void CheckChunkNode(std::uint64_t address, const Object& object, std::uint64_t level_above);

  // From the superblock on, where addresses count from.
  Bytes bytes_;
  int address_size_ = 8;
  int length_size_ = 8;
  std::uint64_t root_ = 0;
  // The most entries in each kind of node.
  std::uint64_t most_symbols_ = 8;
  std::uint64_t most_group_children_ = 32;
  std::uint64_t most_chunk_children_ = 64;
  std::set<std::uint64_t> sound_;
  std::set<std::uint64_t> visited_;
};

}  // namespace sureload
