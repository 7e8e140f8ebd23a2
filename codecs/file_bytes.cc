#include "codecs/file_bytes.h"

#include <algorithm>
#include <cassert>

#include "values/hash.h"

namespace sureload {

FileBytes::FileBytes(Array whole) : size_(whole.bytes().size()) {
  pieces_.push_back({0, std::move(whole)});
}

Array FileBytes::Range(std::uint64_t offset, std::uint64_t length) {
  offset = std::min(offset, size_);
  length = std::min(length, size_ - offset);
  const Shape shape = {static_cast<std::int64_t>(length)};
  if (!pieces_.empty() && pieces_[0].bytes.bytes().size() == size_)
    return pieces_[0].bytes.View(DType::kBytes, shape, offset);
  if (auto piece = outermost_.upper_bound(offset); piece != outermost_.begin()) {
    const auto& [start, bytes] = *--piece;
    if (offset + length <= start + bytes.size())
      return bytes.View(DType::kBytes, shape, offset - start);
  }
  if (length == 0) return {};
  assert(fetch_ && "a codec's gather must ask for all that its decode does");
  Array bytes(DType::kBytes, shape);
  fetch_(offset, bytes.bytes());
  pieces_.push_back({offset, bytes});
  auto inner = outermost_.lower_bound(offset);
  while (inner != outermost_.end() && inner->first + inner->second.size() <= offset + length)
    inner = outermost_.erase(inner);
  outermost_.emplace(offset, bytes);
  return bytes;
}

std::uint64_t FileBytes::held() const {
  std::uint64_t size = 0;
  for (const Piece& piece : pieces_) size += piece.bytes.bytes().size();
  return size;
}

std::uint64_t FileBytes::Checksum() const {
  Hasher hasher;
  for (const Piece& piece : pieces_) {
    hasher.Add(std::as_bytes(std::span(&piece.offset, 1)));
    hasher.Add(piece.bytes.bytes());
  }
  return hasher.digest();
}

Array FileBytes::Joined() const {
  const Array joined(DType::kBytes, {static_cast<std::int64_t>(held())});
  auto next = joined.bytes().begin();
  for (const Piece& piece : pieces_) next = std::ranges::copy(piece.bytes.bytes(), next).out;
  return joined;
}

}  // namespace sureload
