#include "codecs/compression.h"

#include <fmt/core.h>
#include <libdeflate.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "codecs/byte_view.h"
#include "values/text.h"

namespace sureload {
namespace {

// Below this, memory is taken on a header's word, or as the output grows.
constexpr std::uint64_t kTrustedSize = std::uint64_t{64} << 20;

// A buffer that doubles as it fills, up to a point. Beyond that it only counts, so that a bomb is
// refused in little memory; honest data is then undone a second time, into a buffer of its size.
class Output {
 public:
  Output(std::uint64_t hint, const Limits& limits)
      : limit_(limits.decoded_bytes), buffer_(Allocate(hint + 1)) {}

  std::span<std::byte> Room() {
    counting_ |= size_ == buffer_.size() && size_ >= kTrustedSize;
    if (counting_) return buffer_.bytes().first(std::size_t{1} << 20);
    if (size_ == buffer_.size()) {
      Array larger = Allocate(2 * size_);
      std::memcpy(larger.bytes().data(), buffer_.bytes().data(), size_);
      buffer_ = std::move(larger);
    }
    return buffer_.bytes().subspan(size_);
  }
  void Advance(std::size_t size) { size_ += size; }

  [[nodiscard]] bool over_limit() const { return size_ > limit_; }
  /// The size to start again with, if the bytes were not kept.
  [[nodiscard]] std::optional<std::uint64_t> counted() const {
    return counting_ && !over_limit() ? std::optional(size_) : std::nullopt;
  }

  [[nodiscard]] Result<Array> Finish() const {
    if (!over_limit()) return buffer_.View(DType::kBytes, {static_cast<std::int64_t>(size_)});
    return Fault{Reason::kTooLarge,
                 fmt::format("decompresses to more than {}; raise limits.decoded_bytes "
                             "if it is real",
                             ByteCount(limit_))};
  }

 private:
  [[nodiscard]] Array Allocate(std::uint64_t size) const {
    return {DType::kBytes,
            {static_cast<std::int64_t>(std::min(std::max<std::uint64_t>(size, 4096), limit_ + 1))}};
  }

  std::uint64_t limit_;
  Array buffer_;
  std::size_t size_ = 0;
  bool counting_ = false;
};

Fault WithForeignTail(Fault fault, Bytes whole, std::size_t start) {
  fault.range = {start, whole.size() - start};
  return fault;
}

Result<Array> Unzstd(Bytes bytes, const Limits& limits, std::optional<std::uint64_t> counted = {}) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_DCtx_reset(context.get(), ZSTD_reset_session_only);
  // The stated size covers only the first frame and may be false, so it is no more than a hint.
  const std::uint64_t stated = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (stated < ZSTD_CONTENTSIZE_ERROR) {
    const auto size = static_cast<std::int64_t>(std::min<std::uint64_t>(stated, 1ULL << 62));
    if (auto fault = CheckDecodedSize(DType::kBytes, {size}, limits)) return *fault;
  }
  const std::uint64_t hint = stated < ZSTD_CONTENTSIZE_ERROR
                                 ? std::min(stated, 16 * bytes.size())
                                 : std::min(4 * bytes.size(), kTrustedSize);
  Output output(counted.value_or(hint), limits);
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  while (!output.over_limit()) {
    const auto room = output.Room();
    ZSTD_outBuffer out{room.data(), room.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context.get(), &out, &in);
    output.Advance(out.pos);
    const ZSTD_ErrorCode error = ZSTD_getErrorCode(status);
    if (error == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (error == ZSTD_error_frameParameter_windowTooLarge) {
      return Fault{Reason::kTooLarge,
                   "zstd window is over 128 MiB; compress it again without --long"};
    }
    if (error != ZSTD_error_no_error) {
      const Fault fault{Reason::kCorrupt,
                        fmt::format("zstd data is damaged: {}", ZSTD_getErrorName(status))};
      return error == ZSTD_error_prefix_unknown ? WithForeignTail(fault, bytes, in.pos) : fault;
    }
    if (in.pos < in.size) continue;
    if (status == 0) break;
    if (out.pos < out.size) return Fault{Reason::kTruncated, "zstd data ends inside a frame"};
  }
  return output.counted() ? Unzstd(bytes, limits, output.counted()) : output.Finish();
}

// zlib is slower than libdeflate, but streams, and tells a cut from other damage.
Result<Array> GunzipStream(Bytes whole, const Limits& limits,
                           std::optional<std::uint64_t> counted = {}) {
  Bytes bytes = whole;
  z_stream stream{};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);
  Output output(counted.value_or(4 * bytes.size()), limits);
  constexpr std::size_t kMostAtOnce = std::size_t{1} << 30;
  while (!output.over_limit()) {
    const auto room = output.Room();
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = std::min(bytes.size(), kMostAtOnce);
    stream.next_out = reinterpret_cast<Bytef*>(room.data());
    stream.avail_out = std::min(room.size(), kMostAtOnce);
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes = bytes.subspan(reinterpret_cast<const std::byte*>(stream.next_in) - bytes.data());
    output.Advance(reinterpret_cast<std::byte*>(stream.next_out) - room.data());
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) return Fault{Reason::kTruncated, "gzip data ends early"};
    if (status == Z_STREAM_END) {
      if (AllZeros(AsText(bytes))) break;
      if (bytes.size() > 2 && CompressionOf(bytes) != Compression::kGzip) {
        return WithForeignTail(
            {Reason::kCorrupt, "gzip data is damaged: other bytes follow its end"}, whole,
            whole.size() - bytes.size());
      }
      inflateReset(&stream);
    } else if (status != Z_OK) {
      return Fault{Reason::kCorrupt,
                   fmt::format("gzip data is damaged: {}",
                               stream.msg != nullptr ? stream.msg : "unknown cause")};
    }
  }
  return output.counted() ? GunzipStream(whole, limits, output.counted()) : output.Finish();
}

Result<Array> Gunzip(Bytes bytes, const Limits& limits) {
  // A whole file of one member ends with its size.
  const std::uint64_t stated = ByteView{bytes}.Read(bytes.size() - 4, 4);
  if (stated <= std::min(limits.decoded_bytes, std::max(kTrustedSize, 16 * bytes.size())) &&
      stated / kMostDeflateRatio <= bytes.size()) {
    Array out(DType::kBytes, {static_cast<std::int64_t>(stated)});
    std::size_t used = 0;
    if (libdeflate_gzip_decompress_ex(Inflater(), bytes.data(), bytes.size(), out.bytes().data(),
                                      stated, &used, nullptr) == LIBDEFLATE_SUCCESS &&
        used == bytes.size()) {
      return out;
    }
  }
  return GunzipStream(bytes, limits);
}

}  // namespace

libdeflate_decompressor* Inflater() {
  thread_local const std::unique_ptr<libdeflate_decompressor,
                                     decltype(&libdeflate_free_decompressor)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return inflater.get();
}

Compression CompressionOf(Bytes bytes) {
  const ByteView view{bytes};
  const bool skippable_frame = (view.U32(0) & ~0xf) == 0x184d2a50;
  if (view.Holds(0, "\x28\xb5\x2f\xfd") || skippable_frame) return Compression::kZstd;
  return view.Holds(0, "\x1f\x8b\x08") ? Compression::kGzip : Compression::kNone;
}

std::string_view Name(Compression compression) {
  if (compression == Compression::kNone) return "";
  return compression == Compression::kZstd ? "zstd" : "gzip";
}

Result<Array> Unwrap(const Array& file, const Limits& limits) {
  const Compression compression = CompressionOf(file.bytes());
  if (compression == Compression::kNone) return file;
  return compression == Compression::kZstd ? Unzstd(file.bytes(), limits)
                                           : Gunzip(file.bytes(), limits);
}

}  // namespace sureload
