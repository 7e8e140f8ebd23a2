#include "loader/storage/inflating_file.h"

#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "loader/io/storage_error.h"

namespace sureload {
namespace {

constexpr std::size_t kChunk = std::size_t{1} << 20;
constexpr std::size_t kChunksKept = 128;

// One pass from the start.
class Pass {
 public:
  Pass(Compression kind, std::unique_ptr<File> file) : kind_(kind), file_(std::move(file)) {
    if (!zstd_ || inflateInit2(&gzip_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() { inflateEnd(&gzip_); }

  // A whole chunk, unless the contents end or are damaged in it.
  std::string Next() {
    std::string chunk(kChunk, '\0');
    std::size_t size = 0;
    while (size < kChunk && !ended_) {
      if (input_.empty()) {
        input_ = std::string_view(buffer_).substr(
            0, file_->ReadAt(consumed_, std::as_writable_bytes(std::span(buffer_))));
        consumed_ += input_.size();
      }
      const bool starved = input_.empty();
      const std::size_t count = starved && between_ ? 0 : Undo(std::span(chunk).subspan(size));
      size += count;
      ended_ = damage_ || (starved && count == 0);
      if (ended_ && !damage_ && !between_) damage_.emplace(Reason::kTruncated, "data ends early");
    }
    chunk.resize(size);
    return chunk;
  }

  [[nodiscard]] const File& file() const { return *file_; }

  void ThrowDamage() const {
    if (damage_)
      throw StorageError(EINVAL, fmt::format("the shard's {} {}", Name(kind_), damage_->second),
                         damage_->first);
  }

 private:
  std::size_t Undo(std::span<char> out) {
    if (kind_ == Compression::kZstd) {
      ZSTD_inBuffer from{input_.data(), input_.size(), 0};
      ZSTD_outBuffer to{out.data(), out.size(), 0};
      const std::size_t status = ZSTD_decompressStream(zstd_.get(), &to, &from);
      if (ZSTD_isError(status) != 0)
        damage_.emplace(Reason::kCorrupt,
                        fmt::format("data is damaged: {}", ZSTD_getErrorName(status)));
      between_ = status == 0;
      input_.remove_prefix(from.pos);
      return to.pos;
    }
    // Zeros may follow a gzip member.
    if (between_) input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
    if (between_ && input_.empty()) return 0;
    gzip_.next_in = reinterpret_cast<const Bytef*>(input_.data());
    gzip_.avail_in = input_.size();
    gzip_.next_out = reinterpret_cast<Bytef*>(out.data());
    gzip_.avail_out = out.size();
    const int status = inflate(&gzip_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    between_ = status == Z_STREAM_END;
    if (!between_ && status != Z_OK && status != Z_BUF_ERROR)
      damage_.emplace(
          Reason::kCorrupt,
          fmt::format("data is damaged: {}", gzip_.msg != nullptr ? gzip_.msg : "unknown cause"));
    input_.remove_prefix(input_.size() - gzip_.avail_in);
    if (between_) inflateReset(&gzip_);
    return out.size() - gzip_.avail_out;
  }

  Compression kind_;
  std::unique_ptr<File> file_;
  z_stream gzip_{};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string buffer_ = std::string(kChunk, '\0');
  std::string_view input_;
  std::uint64_t consumed_ = 0;
  // At the end of a frame or a member, where the file may end.
  bool between_ = false;
  bool ended_ = false;
  std::optional<std::pair<Reason, std::string>> damage_;
};

class InflatingFile : public File {
 public:
  InflatingFile(Compression kind, std::function<std::unique_ptr<File>()> open)
      : kind_(kind), open_(std::move(open)) {}

  std::uint64_t Size() override {
    ReadAt(std::numeric_limits<std::uint64_t>::max(), {});
    const std::scoped_lock lock(mutex_);
    return end_;
  }

  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    const std::scoped_lock lock(mutex_);
    if (!pass_ || offset < begin_) {
      pass_.emplace(kind_, open_());
      if (bypass_.empty()) bypass_ = pass_->file().bypass();
      chunks_.clear();
      begin_ = end_ = 0;
    }
    while (offset >= end_) {
      std::string chunk = Pull();
      if (chunk.empty()) {
        pass_->ThrowDamage();
        return 0;
      }
      end_ += chunks_.emplace_back(std::move(chunk)).size();
      if (chunks_.size() <= kChunksKept) continue;
      chunks_.pop_front();
      begin_ += kChunk;
    }
    return chunks_[(offset - begin_) / kChunk].copy(reinterpret_cast<char*>(out.data()), out.size(),
                                                    offset % kChunk);
  }

  [[nodiscard]] std::string_view bypass() const override {
    const std::scoped_lock lock(mutex_);
    return bypass_.empty() ? std::string_view() : bypass_;
  }

 private:
  std::string Pull() {
    try {
      return pass_->Next();
    } catch (...) {
      // Part of a chunk is lost, so the retry must start again.
      pass_.reset();
      throw;
    }
  }

  Compression kind_;
  std::function<std::unique_ptr<File>()> open_;
  mutable std::mutex mutex_;
  // Set once, as views of it are given out.
  std::string bypass_;
  std::optional<Pass> pass_;
  std::deque<std::string> chunks_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace

std::shared_ptr<File> Inflating(Compression kind, std::function<std::unique_ptr<File>()> open) {
  return std::make_shared<InflatingFile>(kind, std::move(open));
}

}  // namespace sureload
