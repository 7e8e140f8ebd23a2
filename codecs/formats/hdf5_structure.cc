// The layouts are those of the HDF5 File Format Specification, version 3.

#include "codecs/formats/hdf5_structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <utility>

namespace sureload {
namespace {

enum Hdf5Message : std::uint8_t {
  kDataspace = 1,
  kDatatype = 3,
  kOldFillValue = 4,
  kFillValue = 5,
  kLink = 6,
  kExternalFiles = 7,
  kLayout = 8,
  kFilters = 11,
  kContinuation = 16,
  kSymbolTable = 17,
};

constexpr std::uint64_t kMostLevels = 64;

struct Hdf5Damage : std::runtime_error {
  using runtime_error::runtime_error;
};

void Demand(bool holds, const char* otherwise) {
  if (!holds) throw Hdf5Damage(otherwise);
}

void DemandName(Bytes heap, std::uint64_t offset) {
  Demand(AsText(heap).find('\0', offset) != std::string_view::npos, "a name lies outside its heap");
}

}  // namespace

// Reads on through some bytes, and throws at their end.
class Hdf5Structure::Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest(bytes) {}

  Cursor Take(std::uint64_t size) {
    Demand(size <= rest.size(), "a size or count is larger than the room that it has");
    return Cursor(std::exchange(rest, rest.subspan(size)).first(size));
  }
  std::uint64_t Number(int size) { return ByteView{Take(size).rest}.Read(0, size); }
  bool Begins(std::string_view word) { return AsText(Take(word.size()).rest) == word; }
  void SkipName(bool padded) {
    const std::uint64_t size = std::min(AsText(rest).find('\0'), rest.size()) + 1;
    Take(padded ? (size + 7) / 8 * 8 : size);
  }

  // Returns the size of a value of the type.
  std::uint64_t SkipType(std::uint64_t depth = 0) {
    enum Class : std::uint8_t { kOpaque = 5, kCompound, kReference, kEnum, kList, kArray };
    constexpr std::array kPropertiesOfPlainClass = {4, 12, 2, 0, 4};
    const std::uint64_t first = Number(1);
    const std::uint64_t flags = Number(3);
    const std::uint64_t size = Number(4);
    const std::uint64_t kind = first % 16;
    const std::uint64_t version = first / 16;
    const std::uint64_t members = flags & 0xffff;
    Demand(size > 0 && depth < kMostLevels, "a type has no size");
    if (kind < kOpaque) Take(kPropertiesOfPlainClass.at(kind));
    if (kind == kOpaque) Take(flags & 0xff);
    for (std::uint64_t i = 0; kind == kCompound && i < members; ++i) {
      SkipName(version < 3);
      const std::uint64_t offset =
          Number(version < 3 ? 4 : static_cast<int>(std::bit_width(size) + 7) / 8);
      if (version == 1) Demand(Take(28).Number(1) <= 4, "a type has too many axes");
      Demand(offset + SkipType(depth + 1) <= size, "a type's member lies outside it");
    }
    if (kind == kEnum) {
      Demand(SkipType(depth + 1) == size, "a type differs in size from its base");
      for (std::uint64_t i = 0; i < members; ++i) SkipName(version < 3);
      Take(members * size);
    }
    if (kind == kArray) {
      const std::uint64_t axes = Number(1);
      Take(version < 3 ? 3 + 8 * axes : 4 * axes);
    }
    if (kind == kList || kind == kArray) SkipType(depth + 1);
    return size;
  }

  Bytes rest;
};

// What the messages of one header say, as far as they must agree.
struct Hdf5Structure::Object {
  std::optional<std::uint64_t> axes;
  std::uint64_t value_size = 0;
  std::vector<std::uint64_t> fill_sizes;
  /// With the size of a value as one more axis.
  std::vector<std::uint64_t> chunk;
  std::optional<std::uint64_t> chunk_index;
  std::vector<Cursor> continuations;
};

Hdf5Structure::Hdf5Structure(Bytes file, std::uint64_t superblock)
    : bytes_(file.subspan(superblock)) {
  const ByteView view{bytes_};
  const std::int64_t version = view.U8(8);
  address_size_ = static_cast<int>(view.U8(version < 2 ? 13 : 9));
  length_size_ = static_cast<int>(view.U8(version < 2 ? 14 : 10));
  root_ = view.Read(
      version < 2 ? 24 + 4 * version + 4L * address_size_ + length_size_ : 12 + 3L * address_size_,
      address_size_);
  // A later superblock keeps these elsewhere, under a checksum.
  constexpr std::uint64_t kAny = 0xffff;
  most_symbols_ = version < 2 ? 2 * view.U16(16) : kAny;
  most_group_children_ = version < 2 ? 2 * view.U16(18) : kAny;
  if (version > 0) most_chunk_children_ = version < 2 ? 2 * view.U16(24) : kAny;
}

std::optional<Fault> Hdf5Structure::FindDamage(std::uint64_t address) try {
  const auto sound_size = [](int size) { return size >= 2 && size <= 32; };
  Demand(sound_size(address_size_) && sound_size(length_size_), "its addresses have no size");
  visited_.clear();
  CheckObject(address);
  return std::nullopt;
} catch (const Hdf5Damage& damage) {
  return Fault{Reason::kCorrupt,
               fmt::format("HDF5 is damaged: {}, in the object at {}", damage.what(), address)};
}

Hdf5Structure::Cursor Hdf5Structure::At(std::uint64_t address) const {
  Demand(address < bytes_.size(), "an address lies outside the file");
  return Cursor(bytes_.subspan(address));
}

Hdf5Structure::Cursor Hdf5Structure::Visit(std::uint64_t address) {
  Demand(visited_.insert(address).second, "its addresses lead round in a circle");
  return At(address);
}

void Hdf5Structure::CheckObject(std::uint64_t address) {
  if (sound_.contains(address)) return;
  Cursor header = Visit(address);
  const bool old = !AsText(header.rest).starts_with("OHDR");
  const std::uint64_t flags = old ? 0 : header.Number(6) >> 40;
  Object object;
  if (old) {
    Demand(header.Take(8).Number(1) == 1, "no header stands where one should");
    object.continuations = {header.Take(header.Take(8).Number(4))};
  } else {
    header.Take(((flags & 0x20) != 0 ? 16 : 0) + ((flags & 0x10) != 0 ? 4 : 0));
    object.continuations = {header.Take(header.Number(1 << (flags & 3)))};
  }
  const std::uint64_t message_header = old ? 8 : 4 + ((flags & 4) != 0 ? 2 : 0);
  for (std::size_t number = 0; number < object.continuations.size(); ++number) {
    Cursor block = object.continuations[number];
    // A newer one has a signature before its messages, and a checksum after them.
    if (!old && number > 0) {
      Demand(block.Begins("OCHK"), "no header stands where one should");
      block = block.Take(block.rest.size() - 4);
    }
    while (block.rest.size() >= (old ? 1 : message_header)) {
      Cursor start = block.Take(message_header);
      const std::uint64_t type = start.Number(old ? 2 : 1);
      Cursor body = block.Take(start.Number(2));
      if ((start.Number(1) & 2) == 0) {
        CheckMessage(type, body, object);
        continue;
      }
      // The message is shared, and lies in another header or in a heap that has a checksum.
      const std::uint64_t version = body.Number(1);
      const bool in_heap = body.Number(1) == 1 && version >= 2;
      if (version == 1) body.Take(6 + length_size_);
      if (!in_heap) CheckObject(body.Number(address_size_));
      Demand(!in_heap || ByteView{bytes_}.U8(8) >= 2,
             "a message lies in a heap that the file lacks");
    }
  }
  const auto fits = [&](std::uint64_t size) {
    return size == 0 || object.value_size == 0 || size == object.value_size;
  };
  Demand(std::ranges::all_of(object.fill_sizes, fits),
         "its fill value has another size than its type");
  if (!object.chunk.empty()) {
    Demand(std::ranges::min(object.chunk) > 0 && fits(object.chunk.back()) &&
               object.axes.value_or(object.chunk.size() - 1) == object.chunk.size() - 1,
           "its chunks do not fit its shape");
  }
  if (object.chunk_index) CheckChunkNode(*object.chunk_index, object, kMostLevels);
  sound_.insert(address);
}

void Hdf5Structure::CheckMessage(std::uint64_t type, Cursor body, Object& object) {
  const auto fill_value = [&] { body.Take(object.fill_sizes.emplace_back(body.Number(4))); };
  switch (type) {
    case kDataspace: {
      const std::uint64_t version = body.Number(1);
      object.axes = body.Number(1);
      const std::uint64_t lists = 1 + body.Number(1) % 2;
      body.Take((version == 1 ? 5 : 1) + *object.axes * lists * length_size_);
      break;
    }
    case kDatatype: object.value_size = body.SkipType(); break;
    case kOldFillValue: fill_value(); break;
    case kFillValue:
      if (body.Number(1) < 3 ? body.Number(3) >> 16 != 0 : (body.Number(1) & 0x20) != 0) {
        // A size of -1 stands for none.
        if (!AsText(body.rest).starts_with("\xff\xff\xff\xff")) fill_value();
      }
      break;
    case kLink: {
      const std::uint64_t flags = body.Number(2) >> 8;
      const std::uint64_t kind = (flags & 8) != 0 ? body.Number(1) : 0;
      body.Take(((flags & 4) != 0 ? 8 : 0) + ((flags & 16) != 0 ? 1 : 0));
      body.Take(body.Number(1 << (flags & 3)));
      body.Take(kind == 0 ? address_size_ : body.Number(2));
      break;
    }
    case kExternalFiles: {
      const std::uint64_t slots = body.Number(6) >> 32;
      const std::uint64_t used = body.Number(2);
      Demand(used <= slots, "it uses more files than it lists");
      const Bytes names = CheckHeap(body.Number(address_size_));
      for (std::uint64_t i = 0; i < used; ++i)
        DemandName(names, body.Take(3UL * length_size_).Number(length_size_));
      break;
    }
    case kLayout: CheckLayout(body, object); break;
    case kFilters: {
      const bool old = body.Number(1) == 1;
      std::uint64_t count = body.Number(1);
      for (body.Take(old ? 6 : 0); count > 0; --count) {
        const std::uint64_t name = body.Number(2) >= 256 || old ? body.Number(2) : 0;
        const std::uint64_t settings = body.Number(4) >> 16;
        if (name > 0) body.Take(name).SkipName(false);
        body.Take(4 * (settings + (old ? settings % 2 : 0)));
      }
      break;
    }
    case kContinuation: {
      Cursor block = Visit(body.Number(address_size_));
      object.continuations.push_back(block.Take(body.Number(length_size_)));
      break;
    }
    case kSymbolTable: {
      const std::uint64_t index = body.Number(address_size_);
      CheckGroupNode(index, CheckHeap(body.Number(address_size_)), kMostLevels);
      break;
    }
    default: break;
  }
}

// Versions from 4 on stand only in headers that have a checksum.
void Hdf5Structure::CheckLayout(Cursor body, Object& object) {
  enum Storage : std::uint8_t { kCompact, kContiguous, kChunked };
  const std::uint64_t version = body.Number(1);
  if (version > 3) return;
  std::uint64_t axes = version < 3 ? body.Number(1) : 0;
  const std::uint64_t storage = body.Number(1);
  if (version < 3) body.Take(5);
  if (version == 3 && storage == kChunked) axes = body.Number(1);
  const std::uint64_t address = storage == kCompact ? 0 : body.Number(address_size_);
  Cursor sides = body.Take(4 * axes);
  if (storage == kCompact) body.Take(body.Number(version < 3 ? 4 : 2));
  if (storage != kChunked) return;
  Demand(axes >= 2 && object.chunk.empty(), "its chunks do not fit its shape");
  while (!sides.rest.empty()) object.chunk.push_back(sides.Number(4));
  if (std::popcount(address) < 8 * address_size_) object.chunk_index = address;
}

// Returns its names.
Bytes Hdf5Structure::CheckHeap(std::uint64_t address) {
  constexpr std::uint64_t kNoFreeBlock = 1;
  Cursor header = At(address);
  Demand(header.Take(8).Begins("HEAP"), "no heap stands where one should");
  const std::uint64_t size = header.Number(length_size_);
  std::uint64_t free = header.Number(length_size_);
  const Bytes names = At(header.Number(address_size_)).Take(size).rest;
  for (std::uint64_t blocks = 0; free != kNoFreeBlock; ++blocks) {
    Demand(blocks < size, "its addresses lead round in a circle");
    Cursor block(names);
    block.Take(free);
    free = block.Take(2UL * length_size_).Number(length_size_);
  }
  return names;
}

void Hdf5Structure::CheckGroupNode(std::uint64_t address, Bytes names, std::uint64_t level_above) {
  constexpr std::uint64_t kSoftLink = 2;
  Cursor node = Visit(address);
  if (level_above == 0) {
    Demand(node.Take(6).Begins("SNOD"), "no list of members stands where one should");
    std::uint64_t count = node.Number(2);
    for (Demand(count <= most_symbols_, "a node has too many entries"); count > 0; --count) {
      DemandName(names, node.Number(length_size_));
      node.Take(address_size_);
      const bool soft = node.Take(8).Number(4) == kSoftLink;
      if (const std::uint64_t target = node.Take(16).Number(4); soft) DemandName(names, target);
    }
    return;
  }
  Demand(node.Take(5).Begins("TREE"), "no index stands where one should");
  const std::uint64_t level = node.Number(1);
  std::uint64_t count = node.Number(2);
  Demand(level < level_above && count <= most_group_children_,
         "a node has too many entries or levels");
  node.Take(2UL * address_size_);
  for (DemandName(names, node.Number(length_size_)); count > 0; --count) {
    CheckGroupNode(node.Number(address_size_), names, level);
    DemandName(names, node.Number(length_size_));
  }
}

void Hdf5Structure::CheckChunkNode(std::uint64_t address, const Object& object,
                                   std::uint64_t level_above) {
  Cursor node = Visit(address);
  Demand(node.Take(5).Begins("TREE"), "no index stands where one should");
  const std::uint64_t level = node.Number(1);
  std::uint64_t count = node.Number(2);
  Demand(level < level_above && count <= most_chunk_children_,
         "a node has too many entries or levels");
  for (node.Take(2UL * address_size_); count > 0; --count) {
    const std::uint64_t size = node.Take(8).Number(4);
    Demand(size > 0 || level > 0, "a chunk has no size");
    for (const std::uint64_t side : object.chunk)
      Demand(node.Number(8) % side == 0, "its chunks do not fit its shape");
    const std::uint64_t child = node.Number(address_size_);
    level > 0 ? CheckChunkNode(child, object, level) : void(At(child).Take(size));
  }
}

}  // namespace sureload
