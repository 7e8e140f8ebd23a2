#include "loader/storage/tar.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <tuple>
#include <unordered_map>

#include "codecs/wrong_file.h"
#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "os/file_part.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kBlock = 512;
// tar pads an archive to a multiple of this, after two blocks of zeros.
constexpr std::uint64_t kRecord = 20 * kBlock;
constexpr std::uint64_t kLongestExtension = 1 << 20;
constexpr std::uint64_t kLargest = std::uint64_t{1} << 56;
constexpr std::size_t kLongestName = 4096;
constexpr std::size_t kMostFaults = 100;

std::string_view UpToZero(std::string_view text) { return text.substr(0, text.find('\0')); }

// Octal or, after a first byte of 0x80, binary.
std::optional<std::uint64_t> Number(std::string_view field) {
  std::uint64_t value = 0;
  if (field[0] == '\x80') {
    for (const unsigned char byte : field.substr(1))
      value = std::min(value, kLargest - 1) * 256 + byte;
    return value < kLargest ? std::optional(value) : std::nullopt;
  }
  const std::string_view digits = Trim(UpToZero(field));
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, 8);
  return digits.empty() || (error == std::errc() && end == digits.data() + digits.size())
             ? std::optional(value)
             : std::nullopt;
}

bool IsHeader(std::string_view block) {
  std::int64_t as_unsigned = 0;
  std::int64_t as_signed = 0;
  for (std::size_t i = 0; i < kBlock; ++i) {
    const char c = i >= 148 && i < 156 ? ' ' : block[i];
    as_unsigned += static_cast<unsigned char>(c);
    as_signed += static_cast<signed char>(c);
  }
  const auto stated = Number(block.substr(148, 8));
  return stated && (std::cmp_equal(*stated, as_unsigned) || std::cmp_equal(*stated, as_signed)) &&
         Number(block.substr(124, 12));
}

// As tar would extract it.
std::string Clean(const std::filesystem::path& name) {
  return name.lexically_normal().relative_path();
}

class Scanner {
 public:
  explicit Scanner(File& file) : file_(file) {}

  TarContents Run() {
    try {
      std::string block;
      for (; (block = Read(offset_, kBlock)).size() == kBlock; ReadContext::NoteProgress())
        Take(block);
      Finish(block);
    } catch (const std::system_error& error) {
      const auto reason = StorageError::ReasonOf(error);
      if (!reason) throw;
      Report(offset_, *reason,
             fmt::format("{}, near byte {} of the archive", error.what(), offset_));
    }
    ResolveLinks();
    return std::move(contents_);
  }

 private:
  // What GNU and pax headers say of the member that follows them.
  struct Extension {
    std::string name;
    std::string link;
    std::optional<std::uint64_t> size;
    bool sparse = false;
  };

  std::string Read(std::uint64_t offset, std::uint64_t size) {
    std::string bytes(size, '\0');
    bytes.resize(ReadUpTo(file_, offset, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  void Report(std::uint64_t offset, Reason reason, std::string message) {
    if (contents_.faults.size() + 1 == kMostFaults)
      message += "; further faults of this shard are not listed";
    if (contents_.faults.size() < kMostFaults)
      contents_.faults.emplace_back(offset, Fault{reason, std::move(message)});
  }

  void Take(const std::string& block) {
    const bool zeros = AllZeros(block);
    // Among damaged bytes, a checksum alone would match too often.
    if (zeros || !IsHeader(block) || (damaged_ && block.compare(257, 5, "ustar") != 0)) {
      if (offset_ == 0) placeholder_ = FindPlaceholder(std::as_bytes(std::span(block)));
      gap_ = gap_.value_or(offset_);
      damaged_ |= !zeros;
      next_ = {};
      offset_ += kBlock;
      return;
    }
    if (const auto gap = std::exchange(gap_, std::nullopt)) {
      const std::uint64_t length = offset_ - *gap;
      const bool joined =
          !damaged_ && (length == 2 * kBlock || (offset_ % kRecord == 0 && length >= 2 * kBlock &&
                                                 length < kRecord + 2 * kBlock));
      if (!joined)
        Report(*gap, Reason::kCorrupt,
               fmt::format("has {} at byte {}; what lies before byte {} is lost",
                           damaged_ ? "a bad header" : "zeros for a header", *gap, offset_));
      damaged_ = false;
    }
    TakeHeader(block);
  }

  void TakeHeader(std::string_view block) {
    const char type = block[156];
    const std::uint64_t header = std::exchange(offset_, offset_ + kBlock);
    std::uint64_t size = Number(block.substr(124, 12)).value();
    if (std::string_view("LKxXg").find(type) != std::string_view::npos) {
      const std::string data = Read(offset_, std::min(size, kLongestExtension));
      if (type == 'L') next_.name = UpToZero(data);
      if (type == 'K') next_.link = UpToZero(data);
      if ((type == 'x' || type == 'X') && data.size() == size && !ReadPax(data))
        Report(header, Reason::kCorrupt,
               fmt::format("has a bad pax header at byte {}, so the next member may be misnamed",
                           header));
    } else {
      Extension member = std::exchange(next_, {});
      const std::string_view prefix = block.substr(257, 6) == std::string_view("ustar\0", 6)
                                          ? UpToZero(block.substr(345, 155))
                                          : "";
      if (member.name.empty())
        member.name = fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/",
                                  UpToZero(block.substr(0, 100)));
      if (member.link.empty()) member.link = UpToZero(block.substr(157, 100));
      size = type >= '1' && type <= '6' ? 0 : member.size.value_or(size);
      Add(type, member, header, size, Hash(block));
    }
    offset_ += (size + kBlock - 1) / kBlock * kBlock;
  }

  void Add(char type, const Extension& member, std::uint64_t header, std::uint64_t size,
           std::uint64_t hash) {
    if (type == 'S' || member.sparse ||
        std::max(member.name.size(), member.link.size()) > kLongestName) {
      return Report(header, Reason::kUnsupported,
                    fmt::format("has a sparse member or an overlong name at byte {}: {}", header,
                                member.name.substr(0, 200)));
    }
    const std::string name = Clean(member.name);
    if (name.empty() || name == "." || name.ends_with('/')) return;
    if (type == '1') links_.emplace_back(header, name, Clean(member.link));
    if (type == '2')
      links_.emplace_back(header, name,
                          Clean(std::filesystem::path(name).parent_path() / member.link));
    if (type == '0' || type == '\0' || type == '7')
      contents_.members.push_back({name, offset_, size, hash});
  }

  // Each record is "LENGTH key=value\n".
  bool ReadPax(std::string_view data) {
    while (!data.empty()) {
      const std::size_t space = data.find(' ');
      const std::size_t equals = data.find('=');
      const auto length = static_cast<std::size_t>(ParseInteger(data.substr(0, space)).value_or(0));
      if (length > data.size() || space >= equals || equals >= length || data[length - 1] != '\n')
        return false;
      const std::string_view key = data.substr(space + 1, equals - space - 1);
      const std::string_view value = data.substr(equals + 1, length - equals - 2);
      if (key == "path") next_.name = UpToZero(value);
      if (key == "linkpath") next_.link = UpToZero(value);
      if (key == "size") next_.size = ParseInteger(value).value_or(-1);
      next_.sparse |= key.starts_with("GNU.sparse");
      if (next_.size >= kLargest) {
        next_.size.reset();
        return false;
      }
      data.remove_prefix(length);
    }
    return true;
  }

  void Finish(const std::string& rest) {
    const std::uint64_t size = file_.Size();
    if (offset_ == 0) placeholder_ = FindPlaceholder(std::as_bytes(std::span(rest)));
    if (placeholder_ && contents_.members.empty()) {
      Report(0, placeholder_->reason, placeholder_->message);
    } else if (damaged_) {
      Report(*gap_, Reason::kCorrupt,
             fmt::format("has a bad header at byte {}, and no good one after it", *gap_));
    } else if (!gap_) {
      Report(size, Reason::kTruncated,
             fmt::format("is cut short at byte {}; any members after that are lost", size));
    } else if (size - *gap_ >= kRecord + 2 * kBlock) {
      Report(
          *gap_, Reason::kSuspect,
          fmt::format("has only zeros from byte {} on: padding, or a download that did not finish",
                      *gap_));
    }
  }

  void ResolveLinks() {
    if (links_.empty()) return;
    std::unordered_map<std::string, TarMember> by_name;
    for (const TarMember& member : contents_.members) by_name[member.name] = member;
    // A link may lead to a later link.
    constexpr int kLongestChain = 16;
    for (int pass = 0; pass < kLongestChain; ++pass) {
      std::erase_if(links_, [&](const auto& link) {
        const auto& [header, name, target] = link;
        const auto found = by_name.find(target);
        if (found == by_name.end()) return false;
        by_name[name] = contents_.members.emplace_back(
            TarMember{name, found->second.offset, found->second.size, found->second.header_hash});
        return true;
      });
    }
    for (const auto& [header, name, target] : links_)
      contents_.faults.emplace_back(
          header, Fault{Reason::kMissing,
                        fmt::format("has a link at byte {} from {} to {}, which is no file in it",
                                    header, name, target),
                        "", name});
  }

  File& file_;
  TarContents contents_;
  std::uint64_t offset_ = 0;
  Extension next_;
  // Where the present run of blocks that are no headers began, and whether any was not zeros.
  std::optional<std::uint64_t> gap_;
  bool damaged_ = false;
  std::optional<Fault> placeholder_;
  std::vector<std::tuple<std::uint64_t, std::string, std::string>> links_;
};

}  // namespace

TarContents ScanTar(File& file) { return Scanner(file).Run(); }

}  // namespace sureload
