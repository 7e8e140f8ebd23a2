#include "codecs/formats/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "codecs/byte_view.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kMostAxes = 64;

Fault Damaged(std::string_view what) {
  return {Reason::kCorrupt, fmt::format("npy header has {}", what)};
}

// The text after `key` and its colon, in a Python dict literal.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const std::size_t at = header.find(fmt::format("{0}{1}{0}", quote, key));
    if (at == std::string_view::npos) continue;
    const std::string_view rest = Trim(header.substr(at + key.size() + 2));
    if (rest.starts_with(':')) return Trim(rest.substr(1));
  }
  return {};
}

std::optional<Fault> ParseDescr(std::string_view text, StoredLayout& header) {
  if (text.starts_with('[')) {
    return Fault{Reason::kUnsupported,
                 "npy holds a structured array; save each of its fields as a plain one"};
  }
  const std::size_t end = text.empty() ? 0 : text.find(text[0], 1);
  if (end < 2 || end == std::string_view::npos) return Damaged("no valid descr");
  std::string_view code = text.substr(1, end - 1);
  header.order = code[0] == '<' || code[0] == '>' ? BigIf(code[0] == '>') : std::endian::native;
  if (std::string_view("<>|=").find(code[0]) != std::string_view::npos) code.remove_prefix(1);
  if (code.starts_with('O')) {
    return Fault{Reason::kUnsupported,
                 "npy holds a pickle, which could run code; save plain arrays instead"};
  }
  if (const auto dtype = FromNumpyCode(code)) {
    header.dtype = *dtype;
    return std::nullopt;
  }
  return Fault{Reason::kUnsupported,
               fmt::format("npy has the dtype '{}', which is not numeric", code.substr(0, 20))};
}

Result<StoredLayout> ParseHeader(std::string_view text) {
  StoredLayout header;
  if (auto fault = ParseDescr(ValueOf(text, "descr"), header)) return *fault;
  const std::string_view order = ValueOf(text, "fortran_order");
  header.fortran = order.starts_with("True");
  if (!header.fortran && !order.starts_with("False")) return Damaged("no valid fortran_order");
  const std::string_view shape = ValueOf(text, "shape");
  const std::size_t end = shape.find(')');
  if (!shape.starts_with('(') || end == std::string_view::npos) return Damaged("no valid shape");
  auto axes = Split(shape.substr(1, end - 1), ',');
  if (Trim(axes.back()).empty()) axes.pop_back();
  for (std::string_view axis : axes) {
    axis = Trim(axis);
    if (axis.ends_with('L')) axis.remove_suffix(1);
    const auto size = ParseInteger(axis);
    if (!size || *size < 0 || axes.size() > kMostAxes) return Damaged("no valid shape");
    header.shape.push_back(*size);
  }
  return header;
}

// Adds up the sizes of types, which may be strings, dates, or lists of named fields with shapes.
class Sizer {
 public:
  explicit Sizer(std::string_view text) : text_(text) {}

  std::optional<std::uint64_t> Type(int depth = 0) {
    if (!Take('[')) return SizeOfCode(Quoted());
    std::uint64_t total = 0;
    for (; !Take(']'); Take(',')) {
      if (depth > 16 || !Take('(') || Quoted().empty() || !Take(',')) return std::nullopt;
      const auto size = Type(depth + 1);
      const auto count = Take(',') ? Count() : 1;
      if (!size || !count || !Take(')')) return std::nullopt;
      total = SaturatedSum(total, SaturatedProduct(*size, *count));
    }
    return total;
  }

  // The product of a tuple.
  std::optional<std::uint64_t> Count() {
    const std::size_t end = Take('(') ? text_.find(')') : std::string_view::npos;
    if (end == std::string_view::npos) return std::nullopt;
    std::uint64_t count = 1;
    for (const std::string_view axis : Split(text_.substr(0, end), ',')) {
      if (Trim(axis).empty()) continue;
      const auto size = ParseInteger(Trim(axis.substr(0, axis.find('L'))));
      if (!size || *size < 0) return std::nullopt;
      count = SaturatedProduct(count, *size);
    }
    text_.remove_prefix(end + 1);
    return count;
  }

 private:
  bool Take(char wanted) {
    text_ = Trim(text_);
    if (!text_.starts_with(wanted)) return false;
    text_.remove_prefix(1);
    return true;
  }

  // With its quotes.
  std::string_view Quoted() {
    text_ = Trim(text_);
    if (!text_.starts_with('\'') && !text_.starts_with('"')) return {};
    const std::string_view quoted = text_.substr(0, text_.find(text_[0], 1) + 1);
    text_.remove_prefix(quoted.size());
    return quoted;
  }

  // As in '<f4', '<U12' or '<M8[ns]'. Objects are pickled, and have no size.
  static std::optional<std::uint64_t> SizeOfCode(std::string_view code) {
    if (code.size() < 5 || code[2] == 'O') return std::nullopt;
    const auto size = ParseInteger(code.substr(3, code.find_first_of("['\"", 3) - 3));
    if (!size || *size < 0) return std::nullopt;
    return SaturatedProduct(*size, code[2] == 'U' ? 4 : 1);
  }

  std::string_view text_;
};

// The bytes of data that a header's dict announces, for any type but pickled objects.
std::optional<std::uint64_t> NpyDataSize(std::string_view header) {
  const auto item = Sizer(ValueOf(header, "descr")).Type();
  const auto count = Sizer(ValueOf(header, "shape")).Count();
  return item && count ? std::optional(SaturatedProduct(*item, *count)) : std::nullopt;
}

bool ProbeNpy(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kLongestHeader = 1 << 20;
  if (!file.Holds(0, "\x93NUMPY")) return false;
  const int width = file.Number(6, 1) == 1 ? 2 : 4;
  const std::uint64_t start = 8 + width;
  const std::uint64_t length = file.Number(8, width);
  if (file.Require(start, length) && length <= kLongestHeader)
    file.Require(start + length, NpyDataSize(file.Peek(start, length)).value_or(0));
  return true;
}

Decoded DecodeNpyFile(FileBytes& file, const DecodeRequest& request) {
  return Decoded::Only(DecodeNpy(file.Whole(), request.limits));
}

}  // namespace

constexpr FileCodec kNpyCodec = {
    .name = "npy",
    .matches = [](Bytes start) { return AsText(start).starts_with("\x93NUMPY"); },
    .endings = "npy",
    .decode = DecodeNpyFile,
    .probe = ProbeNpy,
};

std::string NumpyCode(DType dtype) {
  if (dtype == DType::kBfloat16) return "|V2";
  char kind = IsComplex(dtype) ? 'c' : 'f';
  if (!IsFloat(dtype))
    kind = VisitScalar(dtype, []<typename T>(T) { return std::is_signed_v<T> ? 'i' : 'u'; });
  if (dtype == DType::kBool) kind = 'b';
  const char order = std::endian::native == std::endian::little ? '<' : '>';
  return fmt::format("{}{}{}", SizeOf(dtype) == 1 ? '|' : order, kind, SizeOf(dtype));
}

std::optional<DType> FromNumpyCode(std::string_view code) {
  if (code.empty()) return std::nullopt;
  const auto size = ParseInteger(code.substr(1));
  for (const auto& [dtype, name] : Spelling<DType>::kEntries) {
    if (!IsText(dtype) && size == SizeOf(dtype) && dtype != DType::kBfloat16 &&
        code == NumpyCode(dtype).substr(1))
      return dtype;
  }
  return std::nullopt;
}

Result<Array> DecodeNpy(const Array& file, const Limits& limits) {
  const ByteView view{file.bytes()};
  const std::int64_t version = view.U8(6);
  if (view.Has(6, 1) && (version < 1 || version > 3)) {
    return Fault{Reason::kUnsupported,
                 fmt::format("npy has the unknown format version {}", version)};
  }
  const std::size_t start = version == 1 ? 10 : 12;
  const std::size_t length = version == 1 ? view.U16(8) : view.U32(8);
  if (!view.Has(start, length)) return Fault{Reason::kTruncated, "npy ends inside its header"};
  if (length > 65535) return Damaged("an impossible length");
  const auto parsed = ParseHeader(file.text().substr(start, length));
  if (!parsed.ok()) return parsed.fault();
  const StoredLayout& header = parsed.value();
  if (auto fault = CheckDecodedSize(header.dtype, header.shape, limits)) return *fault;

  const std::size_t offset = start + length;
  const std::uint64_t size = ByteSize(header.dtype, header.shape).value_or(0);
  const Bytes data = file.bytes().subspan(offset);
  if (data.size() < size) {
    return Fault{Reason::kTruncated, fmt::format("npy of shape {} ends after {} of {} data bytes",
                                                 ToString(header.shape), data.size(), size)};
  }
  const Array array = FromStored(file, offset, header);
  // np.save called twice on one handle appends a second file, which np.load leaves unread.
  if (data.size() > size && !AsText(data.subspan(size)).starts_with("\x93NUMPY"))
    return GoesOn("npy", data.size() - size, array);
  return array;
}

}  // namespace sureload
