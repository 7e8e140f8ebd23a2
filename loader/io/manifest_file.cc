// Reads and writes a Manifest's file.

#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <system_error>

#include "loader/io/manifest.h"
#include "os/atomic_file.h"
#include "os/descriptor.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::string_view kMagic = "sureload-manifest";
// The version that is written. Version 1 lacks shards and offsets.
constexpr std::uint64_t kLatestVersion = 2;
constexpr std::size_t kChunk = std::size_t{1} << 18;
constexpr std::size_t kLongestLine = 0xffff;
constexpr std::string_view kRemedy = "restore it, or delete it and run `sureload index`";

std::string LastError() { return std::generic_category().message(errno); }

void AppendEscaped(std::string_view path, std::string& out) {
  for (const char c : path) {
    if (c == '\\' || c == '\n') out += '\\';
    out += c == '\n' ? 'n' : c;
  }
}

}  // namespace

class Manifest::Parser {
 public:
  explicit Parser(const std::string& file) : file_(file) {}

  [[noreturn]] void Fail(std::string_view cause) const {
    throw SpecError(fmt::format("{}:{}: {}; {}", file_, lines_ + 1, cause, kRemedy));
  }

  // Takes whole lines off the front of `text`.
  void Consume(std::string& text) {
    std::size_t start = 0;
    for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos;
         start = end + 1, ++lines_) {
      const std::string_view line = std::string_view(text).substr(start, end - start);
      if (lines_ == 0) {
        ReadHeader(line);
      } else if (lines_ <= shard_count_) {
        shards_.emplace_back(Unescape(line));
      } else {
        ReadEntry(line);
      }
    }
    text.erase(0, start);
    if (text.size() > kLongestLine) Fail("this is not a sureload manifest");
  }

  Manifest Finish(bool complete) {
    if (!complete || lines_ == 0 || manifest_.size() != count_) Fail("the manifest is cut short");
    return std::move(manifest_);
  }

 private:
  std::uint64_t TakeNumber(std::string_view& line, int base, bool last = false) const {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(line.begin(), line.end(), value, base);
    if (error != std::errc() || (end == line.end() ? !last : *end != '\t'))
      Fail("the manifest has a malformed line");
    line = {std::min(end + 1, line.end()), line.end()};
    return value;
  }

  std::string_view Unescape(std::string_view line) {
    if (line.find('\\') != std::string_view::npos) {
      unescaped_.clear();
      for (std::size_t i = 0; i < line.size(); ++i) {
        const bool escape = line[i] == '\\' && i + 1 < line.size();
        i += escape ? 1 : 0;
        unescaped_ += escape && line[i] == 'n' ? '\n' : line[i];
      }
      line = unescaped_;
    }
    return line;
  }

  void ReadHeader(std::string_view line) {
    if (!line.starts_with(fmt::format("{}\t", kMagic))) Fail("this is not a sureload manifest");
    line.remove_prefix(kMagic.size() + 1);
    version_ = TakeNumber(line, 10, true);
    if (version_ < 1 || version_ > kLatestVersion) {
      throw SpecError(
          fmt::format("{}:1: the manifest has format version {}; upgrade sureload to read it",
                      file_, version_));
    }
    count_ = TakeNumber(line, 10);
    if (version_ >= 2) shard_count_ = TakeNumber(line, 10);
    manifest_.root_ = Unescape(line);
    // The count is unverified so far, so it must not claim much memory.
    const std::size_t reserved = std::min<std::uint64_t>(count_, std::uint64_t{1} << 24);
    manifest_.hashes_.edit().reserve(reserved);
    manifest_.sizes_.edit().reserve(reserved);
    manifest_.paths_.edit().reserve(reserved * 32);
  }

  void ReadEntry(std::string_view line) {
    ManifestEntry entry;
    entry.hash = TakeNumber(line, 16);
    entry.size = TakeNumber(line, 10);
    entry.decoded = TakeNumber(line, 10) == 1;
    if (version_ >= 2) {
      const std::uint64_t shard = TakeNumber(line, 10);
      entry.offset = TakeNumber(line, 10);
      if (shard > shards_.size()) Fail("the manifest names a shard that it does not list");
      if (shard > 0) entry.shard = shards_[shard - 1];
    }
    if (std::max(entry.size, entry.offset) >= std::uint64_t{1} << 62)
      Fail("the manifest has a malformed line");
    line = Unescape(line);
    if (line <= manifest_.last_ || line.size() > kLongestLine)
      Fail("the manifest's paths are out of order");
    manifest_.Add(line, entry);
  }

  const std::string& file_;
  Manifest manifest_;
  std::uint64_t lines_ = 0;
  std::uint64_t version_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t shard_count_ = 0;
  std::vector<std::string> shards_;
  std::string unescaped_;
};

Manifest Manifest::Read(const std::string& path) {
  const Descriptor file = Descriptor::Open(path, O_RDONLY | O_NONBLOCK);
  if (!file.valid()) {
    const bool absent = errno == ENOENT;
    throw SpecError(fmt::format("{}: cannot read the manifest: {}{}", path, LastError(),
                                absent ? "; `sureload index` writes it" : ""));
  }
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  Parser parser(path);
  std::string packed(kChunk, '\0');
  std::string plain(kChunk, '\0');
  std::string text;
  std::size_t status = 1;
  while (const std::int64_t count = file.Read(packed)) {
    if (count < 0)
      throw SpecError(fmt::format("{}: cannot read the manifest: {}", path, LastError()));
    ZSTD_inBuffer in{packed.data(), static_cast<std::size_t>(count), 0};
    while (in.pos < in.size) {
      ZSTD_outBuffer out{plain.data(), plain.size(), 0};
      status = ZSTD_decompressStream(context.get(), &out, &in);
      if (ZSTD_isError(status) != 0) {
        parser.Fail(fmt::format("the manifest is damaged, or is no manifest (zstd: {})",
                                ZSTD_getErrorName(status)));
      }
      parser.Consume(text.append(plain.data(), out.pos));
    }
  }
  return parser.Finish(status == 0 && text.empty());
}

void Manifest::Write(const std::string& path, const Readers& readers) const {
  AtomicFile file(path, "manifest");

  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string text =
      fmt::format("{}\t{}\t{}\t{}\t", kMagic, kLatestVersion, size(), shards_.size());
  AppendEscaped(root_, text);
  text += '\n';
  for (const std::string& shard : shards_) {
    AppendEscaped(shard, text);
    text += '\n';
  }
  std::string packed(kChunk, '\0');
  const auto flush = [&](ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{text.data(), text.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer out{packed.data(), packed.size(), 0};
      const std::size_t left = ZSTD_compressStream2(context.get(), &out, &in, directive);
      if (ZSTD_isError(left) != 0) throw std::bad_alloc();
      file.Write({packed.data(), out.pos});
      more = directive == ZSTD_e_end ? left != 0 : in.pos < in.size;
    }
    text.clear();
  };
  ForEach([&](std::string_view name, const ManifestEntry& entry) {
    const auto shard = entry.shard.empty() ? 0 : numbers_.find(entry.shard)->second;
    fmt::format_to(std::back_inserter(text), "{:016x}\t{}\t{:d}\t{}\t{}\t", entry.hash, entry.size,
                   entry.decoded, shard, entry.offset);
    AppendEscaped(name, text);
    text += '\n';
    if (text.size() > kChunk) flush(ZSTD_e_continue);
  });
  flush(ZSTD_e_end);
  file.Commit(readers);
}

}  // namespace sureload
