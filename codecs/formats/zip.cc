#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>
#include <tuple>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/formats/npy.h"
#include "codecs/named_arrays.h"
#include "codecs/registry.h"
#include "values/text.h"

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
  bool npy = false;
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

Result<std::vector<Member>> ListMembers(FileBytes& file) {
  // The record that ends the directory, a comment after it, and zip64's locator before it.
  constexpr std::uint64_t kLongestTail = 22 + 0xffff;
  const Array last =
      file.Range(file.size() - std::min(file.size(), kLongestTail + 20), file.size());
  const ByteView tail{last.bytes()};
  const std::size_t end = last.text().rfind("PK\5\6");
  if (end == std::string_view::npos || !tail.Has(end, 22) || last.size() - end > kLongestTail) {
    return Fault{Reason::kTruncated, "npz ends before its zip directory does"};
  }
  std::uint64_t count = tail.U16(end + 10);
  std::uint64_t start = tail.U32(end + 16);
  if (end >= 20 && tail.U32(end - 20) == 0x07064b50) {
    const Array wide = file.Range(tail.Read(end - 12, 8), 56);
    const ByteView record{wide.bytes()};
    if (record.U32(0) != 0x06064b50) return DamagedDirectory();
    count = record.Read(32, 8);
    start = record.Read(48, 8);
  }
  const Array directory = file.Range(start, file.size());
  const Bytes bytes = directory.bytes();
  const ByteView view{bytes};
  std::uint64_t at = 0;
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
    member.npy = member.key.ends_with(".npy");
    if (member.npy) member.key.remove_suffix(4);
    ReadZip64Sizes({bytes.subspan(at + 46 + name_size, extra_size)}, member);
    members.push_back(member);
    at += 46 + name_size + extra_size + view.U16(at + 32);
  }
  return members;
}

Result<Array> StoredBytes(FileBytes& file, const Member& member) {
  const Array header = file.Range(member.offset, 30);
  const ByteView view{header.bytes()};
  const std::uint64_t start = member.offset + 30 + view.U16(26) + view.U16(28);
  if (view.U32(0) != 0x04034b50 || start > file.size() || member.stored_size > file.size() - start)
    return DamagedDirectory();
  return file.Range(start, member.stored_size);
}

Result<Array> DecodeMember(FileBytes& file, const Member& member, const Limits& limits) {
  Result<Array> stored = StoredBytes(file, member);
  if (!stored.ok()) return stored;
  if ((member.flags & 1) != 0 || (member.method != 0 && member.method != 8)) {
    return Fault{Reason::kUnsupported,
                 "npz is encrypted, or compressed with something other than deflate"};
  }
  const auto size = static_cast<std::int64_t>(member.size);
  if (auto fault = CheckDecodedSize(DType::kBytes, {size}, limits)) return *fault;
  Array npy = stored.value();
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
  if (!kNpyCodec.matches(npy.bytes())) {
    return Fault{member.npy ? Reason::kWrongFormat : Reason::kUnsupported,
                 fmt::format("is a zip file whose member \"{}\" is no npy array", member.key)};
  }
  return DecodeNpy(npy, limits);
}

std::vector<std::string> KeysOf(const std::vector<Member>& members) {
  std::vector<std::string> keys;
  for (const Member& member : members) keys.emplace_back(member.key);
  return keys;
}

// Members that are no arrays are inflated too, so the sizes that they claim count.
std::optional<Fault> CheckTotalSize(const std::vector<Member>& members, const Limits& limits) {
  std::int64_t total = 0;
  for (const Member& member : members) {
    if (__builtin_add_overflow(total, member.size, &total)) return DamagedDirectory();
  }
  return CheckDecodedSize(DType::kBytes, {total}, limits);
}

Decoded DecodeNpz(FileBytes& file, const DecodeRequest& request) {
  const auto listed = ListMembers(file);
  if (!listed.ok()) return Decoded::Only(listed.fault());
  const std::vector<Member>& members = listed.value();
  if (std::ranges::any_of(members,
                          [](const Member& each) { return each.key.ends_with("/data.pkl"); })) {
    return Decoded::Only(Fault{Reason::kUnsupported,
                               "is a PyTorch file (.pt), whose pickle could run code; save it as "
                               "safetensors, or read it with `format: bytes`"});
  }
  if (request.every_key) {
    if (auto fault = CheckTotalSize(members, request.limits)) return Decoded::Only(*fault);
  }
  const bool npz = members.empty() || std::ranges::any_of(members, &Member::npy);
  return DecodeArrays(npz ? "npz" : "zip", KeysOf(members), request,
                      [&](std::size_t place, const Limits&) {
                        return DecodeMember(file, members[place], request.limits);
                      });
}

// Faults are left for DecodeNpz, which meets them in the same bytes.
void GatherNpz(FileBytes& file, const DecodeRequest& request) {
  const auto members = ListMembers(file);
  if (!members.ok()) return;
  DecodeArrays("npz", KeysOf(members.value()), request, [&](std::size_t place, const Limits&) {
    return StoredBytes(file, members.value()[place]);
  });
}

bool IsZip(Bytes start) {
  return AsText(start).starts_with("PK\3\4") || AsText(start).starts_with("PK\5\6");
}

// Whether the record at `end` closes this file, and not a zip file that is stored within it.
bool EndsTheDirectory(Probe& file, std::uint64_t end) {
  std::uint64_t size = file.Number(end + 12, 4);
  std::uint64_t start = file.Number(end + 16, 4);
  if (end >= 20 && file.Holds(end - 20, "PK\6\7")) {
    const std::uint64_t wide = file.Number(end - 12, 8);
    if (wide > end || end - wide < 76 || !file.Holds(wide, "PK\6\6")) return false;
    size = file.Number(wide + 40, 8);
    start = file.Number(wide + 48, 8);
    end = wide;
  }
  // Some writers let the place wrap around at 4 GiB.
  return size <= end && static_cast<std::uint32_t>(end - size - start) == 0 &&
         (size == 0 || file.Holds(end - size, "PK\1\2"));
}

// The directory comes last, and ends with a record that a comment of up to 64 KiB may follow.
bool ProbeZip(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kRecord = 22;
  if (!IsZip(std::as_bytes(std::span(file.Peek(0, 4))))) return false;
  if (!file.Require(0, kRecord)) return true;
  const std::uint64_t last = file.size() - kRecord;
  if (file.Holds(last, "PK\5\6") && EndsTheDirectory(file, last)) return true;
  const std::uint64_t first = last - std::min<std::uint64_t>(last, 0xffff);
  const std::string tail(file.Peek(first, last + 4 - first));
  for (std::size_t at = tail.find("PK\5\6"); at != std::string::npos;
       at = tail.find("PK\5\6", at + 1)) {
    if (EndsTheDirectory(file, first + at)) return true;
  }
  file.Lacks("its directory does");
  return true;
}

}  // namespace

constexpr FileCodec kZipCodec = {
    .name = "zip",
    .matches = IsZip,
    .endings = "npz",
    .other_endings = "zip pt pth",
    .options = "key",
    .container = true,
    .decode = DecodeNpz,
    .gather = GatherNpz,
    .probe = ProbeZip,
};

}  // namespace sureload
