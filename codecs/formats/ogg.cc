// A row of pages, each with a checksum. libsndfile passes over bad ones, so we check them.

#include <fmt/core.h>

#include <boost/crc.hpp>

#include <algorithm>
#include <utility>

#include "codecs/byte_view.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

constexpr std::string_view kOggPage("OggS\0", 5);
constexpr std::uint64_t kOggPageHeader = 27;
constexpr std::int64_t kEndsStream = 4;

bool IsOgg(Bytes start) { return AsText(start).starts_with(kOggPage); }

// Returns the size of the page, which the file must hold.
std::uint64_t WalkOggPage(Probe& file, std::uint64_t at) {
  const std::uint64_t segments = file.Number(at + kOggPageHeader - 1, 1);
  std::uint64_t size = kOggPageHeader + segments;
  for (const char segment : file.Peek(at + kOggPageHeader, segments))
    size += static_cast<unsigned char>(segment);
  file.Require(at, size);
  return size;
}

// Recordings of a broadcast end without the closing mark, so only a cut within a page is sure.
bool ProbeOgg(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kLargestPage = 1 << 16;
  if (!file.Matches(IsOgg)) return false;
  const std::uint64_t tail = file.size() - std::min(file.size(), kLargestPage);
  const std::size_t last = file.Peek(tail, kLargestPage).rfind(kOggPage);
  if (last == std::string_view::npos) return true;
  const std::uint64_t end = tail + last + WalkOggPage(file, tail + last);
  if (end < file.size() && kOggPage.starts_with(file.Peek(end, 5)))
    file.Lacks("its last page does");
  return true;
}

bool HasRightChecksum(Bytes page) {
  constexpr std::uint32_t kInPlaceOfItself = 0;
  boost::crc_optimal<32, 0x04c11db7, 0, 0, false, false> sum;
  sum.process_bytes(page.data(), 22);
  sum.process_bytes(&kInPlaceOfItself, 4);
  sum.process_bytes(page.data() + 26, page.size() - 26);
  return sum.checksum() == ByteView{page}.U32(22);
}

std::optional<Fault> FindBadOggPage(Bytes bytes) {
  Probe file(bytes);
  const ByteView view{bytes};
  bool ended = false;
  for (std::uint64_t at = 0, number = view.U32(18); at < bytes.size(); ++number) {
    // A tag may follow the stream.
    if (ended && !view.Holds(at, kOggPage)) break;
    const std::uint64_t size = WalkOggPage(file, at);
    if (auto fault = file.Verdict("Ogg")) return fault;
    if (!HasRightChecksum(bytes.subspan(at, size)))
      return Fault{Reason::kCorrupt,
                   fmt::format("Ogg is damaged: the page at byte {} fails its checksum", at)};
    if (ended || view.U32(at + 14) != view.U32(14))
      return Fault{Reason::kUnsupported, "Ogg holds several streams, which we do not decode"};
    if (std::cmp_not_equal(view.U32(at + 18), number))
      return Fault{Reason::kCorrupt,
                   fmt::format("Ogg is damaged: a page is missing before byte {}", at)};
    ended = (view.U8(at + 5) & kEndsStream) != 0;
    at += size;
  }
  if (ended) return std::nullopt;
  return Doubt("Ogg has no closing page, so it may be cut short");
}

Decoded DecodeOgg(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const std::optional<Fault> fault = FindBadOggPage(whole.bytes());
  if (fault && fault->reason != Reason::kSuspect) return Decoded::Only(*fault);
  Decoded decoded =
      ReadSound(whole.bytes(), "Ogg", fault ? Reason::kTruncated : Reason::kUnsupported, request);
  for (NamedArray& named : decoded.arrays) {
    if (!fault || !named.array.ok()) continue;
    Fault doubt = *fault;
    doubt.remains = named.array.value();
    named.array = doubt;
  }
  return decoded;
}

}  // namespace

constexpr FileCodec kOggCodec = {
    .name = "Ogg",
    .matches = IsOgg,
    .endings = "ogg oga opus",
    .options = "key",
    .loose = true,
    .decode = DecodeOgg,
    .probe = ProbeOgg,
};

}  // namespace sureload
