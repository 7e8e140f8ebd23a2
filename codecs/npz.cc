#include "codecs/npz.h"

#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/npy.h"
#include "codecs/sniff.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kInZip64 = 0xffffffff;

struct Member {
  std::string_view key;
  std::int64_t flags = 0;
  std::int64_t method = 0;
  std::int64_t crc = 0;
  std::uint64_t size = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t offset = 0;
};

Fault DamagedDirectory() { return {Reason::kCorrupt, "npz has a damaged zip directory"}; }

void ReadZip64Sizes(ByteView extra, Member& member) {
  for (std::uint64_t at = 0; extra.Has(at, 4); at += 4 + extra.U16(at + 2)) {
    if (extra.U16(at) != 1) continue;
    std::uint64_t next = at + 4;
    for (std::uint64_t* value : {&member.size, &member.stored_size, &member.offset}) {
      if (*value != kInZip64) continue;
      *value = extra.Read(next, 8);
      next += 8;
    }
  }
}

Result<std::vector<Member>> ListMembers(Bytes bytes) {
  const ByteView view{bytes};
  const std::size_t end = AsText(bytes).rfind("PK\5\6");
  if (end == std::string_view::npos || !view.Has(end, 22) || bytes.size() - end > 22 + 0xffff) {
    return Fault{Reason::kTruncated, "npz ends before its zip directory does"};
  }
  std::uint64_t count = view.U16(end + 10);
  std::uint64_t at = view.U32(end + 16);
  if (end >= 20 && view.U32(end - 20) == 0x07064b50) {
    const std::uint64_t record = view.Read(end - 12, 8);
    if (view.U32(record) != 0x06064b50) return DamagedDirectory();
    count = view.Read(record + 32, 8);
    at = view.Read(record + 48, 8);
  }
  std::vector<Member> members;
  for (; count > 0; --count) {
    if (view.U32(at) != 0x02014b50) return DamagedDirectory();
    const std::int64_t name_size = view.U16(at + 28);
    const std::int64_t extra_size = view.U16(at + 30);
    if (!view.Has(at, 46 + name_size + extra_size)) return DamagedDirectory();
    Member member{AsText(bytes).substr(at + 46, name_size),
                  view.U16(at + 8),
                  view.U16(at + 10),
                  view.U32(at + 16),
                  view.Read(at + 24, 4),
                  view.Read(at + 20, 4),
                  view.Read(at + 42, 4)};
    if (member.key.ends_with(".npy")) member.key.remove_suffix(4);
    ReadZip64Sizes({bytes.subspan(at + 46 + name_size, extra_size)}, member);
    members.push_back(member);
    at += 46 + name_size + extra_size + view.U16(at + 32);
  }
  return members;
}

Result<Array> DecodeMember(const Array& file, const Member& member, const Limits& limits) {
  const ByteView view{file.bytes()};
  const std::uint64_t start =
      member.offset + 30 + view.U16(member.offset + 26) + view.U16(member.offset + 28);
  if (view.U32(member.offset) != 0x04034b50 || !view.Has(start, member.stored_size))
    return DamagedDirectory();
  if ((member.flags & 1) != 0 || (member.method != 0 && member.method != 8)) {
    return Fault{Reason::kUnsupported,
                 "npz is encrypted, or compressed with something other than deflate"};
  }
  const auto size = static_cast<std::int64_t>(member.size);
  if (auto fault = CheckDecodedSize(DType::kBytes, {size}, limits)) return *fault;
  Array npy = file.View(DType::kBytes, {static_cast<std::int64_t>(member.stored_size)}, start);
  const Fault damaged{Reason::kCorrupt, fmt::format("npz array \"{}\" fails its CRC", member.key)};
  if (member.method == 8) {
    if (member.size / kMostDeflateRatio > member.stored_size) return damaged;
    const Array inflated(DType::kBytes, {size});
    if (libdeflate_deflate_decompress(Inflater(), npy.bytes().data(), npy.size(),
                                      inflated.bytes().data(), inflated.size(),
                                      nullptr) != LIBDEFLATE_SUCCESS) {
      return damaged;
    }
    npy = inflated;
  }
  if (libdeflate_crc32(0, npy.bytes().data(), npy.size()) != member.crc) return damaged;
  if (Sniff(npy.bytes()) != Kind::kNpy) {
    return Fault{Reason::kWrongFormat,
                 fmt::format("is a zip file whose member \"{}\" is no npy array", member.key)};
  }
  return DecodeNpy(npy, limits);
}

}  // namespace

Result<Array> DecodeNpz(const Array& file, std::string_view key, const Limits& limits) {
  const auto members = ListMembers(file.bytes());
  if (!members.ok()) return members.fault();
  std::vector<std::string_view> keys;
  for (const Member& member : members.value()) {
    if (member.key == key || (key.empty() && members.value().size() == 1)) {
      return DecodeMember(file, member, limits);
    }
    keys.push_back(member.key);
  }
  if (key.empty()) {
    return Fault{Reason::kUnsupported,
                 fmt::format("npz holds {} arrays, so the field needs a `key`; {}", keys.size(),
                             Suggest(key, keys))};
  }
  return Fault{Reason::kMissing,
               fmt::format("npz has no array \"{}\"; {}", key, Suggest(key, keys))};
}

Result<std::vector<std::pair<std::string, Array>>> DecodeWholeNpz(const Array& file,
                                                                  const Limits& limits) {
  const auto members = ListMembers(file.bytes());
  if (!members.ok()) return members.fault();
  std::vector<std::pair<std::string, Array>> arrays;
  std::int64_t total = 0;
  for (const Member& member : members.value()) {
    if (__builtin_add_overflow(total, member.size, &total)) return DamagedDirectory();
  }
  if (auto fault = CheckDecodedSize(DType::kBytes, {total}, limits)) return *fault;
  for (const Member& member : members.value()) {
    auto array = DecodeMember(file, member, limits);
    if (!array.ok()) return array.fault();
    arrays.emplace_back(member.key, array.value());
  }
  return arrays;
}

}  // namespace sureload
