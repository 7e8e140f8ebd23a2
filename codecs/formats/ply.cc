#include <algorithm>
#include <array>
#include <vector>

#include "codecs/point_cloud.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kLongestPlyHeader = 1 << 16;
// Lists and text have to be walked, which is not worth it in a larger file that is only examined.
constexpr std::uint64_t kLargestWalked = 256 << 20;

struct PlyType {
  std::string_view names;
  DType dtype;
};

constexpr auto kPlyTypes = std::to_array<PlyType>({
    {"char int8", DType::kInt8},
    {"uchar uint8", DType::kUint8},
    {"short int16", DType::kInt16},
    {"ushort uint16", DType::kUint16},
    {"int int32", DType::kInt32},
    {"uint uint32", DType::kUint32},
    {"int64", DType::kInt64},
    {"uint64", DType::kUint64},
    {"half float16", DType::kFloat16},
    {"float float32", DType::kFloat32},
    {"double float64", DType::kFloat64},
});

struct Element {
  std::string name;
  std::int64_t rows = 0;
  std::vector<RowPart> parts;

  [[nodiscard]] bool has_lists() const {
    return std::ranges::any_of(parts, [](const RowPart& part) { return part.length.has_value(); });
  }
};

struct PlyHeader {
  bool text = false;
  bool big = false;
  std::uint64_t size = 0;
  std::vector<Element> elements;
};

bool IsPly(Bytes start) {
  return AsText(start).starts_with("ply\n") || AsText(start).starts_with("ply\r");
}

std::optional<DType> FindPlyType(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kPlyTypes, [&](const PlyType& type) { return ListsWord(type.names, name); });
  return found == kPlyTypes.end() ? std::nullopt : std::optional(found->dtype);
}

// Nothing if it holds what we do not know.
std::optional<std::vector<Element>> ParseElements(std::string_view header) {
  std::vector<Element> elements;
  for (const std::string_view line : Split(header, '\n')) {
    const std::vector<std::string_view> words = Words(line);
    if (words.empty() || ListsWord("ply format comment obj_info end_header", words[0])) continue;
    if (words.size() < 3) return std::nullopt;
    if (words[0] == "element") {
      elements.push_back({std::string(words[1]), ParseInteger(words[2]).value_or(-1)});
      if (elements.back().rows < 0) return std::nullopt;
      continue;
    }
    const bool list = words[1] == "list" && words.size() > 3;
    const auto dtype = FindPlyType(words[list ? 3 : 1]);
    const auto length = list ? FindPlyType(words[2]) : std::nullopt;
    if (words[0] != "property" || elements.empty() || !dtype || (list && !length))
      return std::nullopt;
    elements.back().parts.push_back({std::string(words.back()), *dtype, 1, length});
  }
  return elements;
}

std::optional<PlyHeader> ReadPlyHeader(Probe& file) {
  const std::string_view head = file.Peek(0, kLongestPlyHeader);
  const std::size_t end = head.find('\n', SaturatedSum(head.find("\nend_header"), 1));
  if (end == std::string::npos) {
    if (head.size() == file.size() && head.find('\n') != std::string::npos)
      file.Lacks("its header does");
    return std::nullopt;
  }
  const auto says = [&](std::string_view line) { return head.find(line) < end; };
  const bool text = says("\nformat ascii");
  const bool big = says("\nformat binary_big_endian");
  auto elements = ParseElements(head.substr(0, end));
  if (!elements || !(text || big || says("\nformat binary_little_endian"))) return std::nullopt;
  file.set_big_endian(big);
  return PlyHeader{text, big, end + 1, std::move(*elements)};
}

// Returns the element's end. If `packed` is given, the values that are no lists are copied there.
std::uint64_t WalkBinary(Probe& file, std::uint64_t at, const Element& element,
                         std::byte* packed = nullptr) {
  const std::uint64_t least = SaturatedProduct(element.rows, PackedSize(element.parts));
  if (!file.Require(at, least) || !element.has_lists()) return SaturatedSum(at, least);
  for (std::int64_t row = 0; row < element.rows && file.whole(); ++row) {
    for (const RowPart& part : element.parts) {
      std::uint64_t size = SizeOf(part.dtype);
      if (part.length) {
        const auto width = static_cast<int>(SizeOf(*part.length));
        size = SaturatedSum(width, SaturatedProduct(file.Number(at, width), size));
      } else if (packed != nullptr) {
        packed = std::ranges::copy(std::as_bytes(std::span(file.Peek(at, size))), packed).out;
      }
      at = SaturatedSum(at, size);
    }
    file.Require(at, 0);
  }
  return at;
}

// A cut within the very last number cannot be told.
std::uint64_t WalkText(Probe& file, std::uint64_t at, const Element& element) {
  const auto next_word = [&]() -> std::string_view {
    for (std::string_view ahead; !(ahead = file.Peek(at, 256)).empty();) {
      const std::size_t start = std::min(ahead.find_first_not_of(" \t\r\n"), ahead.size());
      at += start;
      if (start > 0) continue;
      ahead = ahead.substr(0, ahead.find_first_of(" \t\r\n"));
      at += ahead.size();
      return ahead;
    }
    file.Lacks("its last row does");
    return {};
  };
  for (std::int64_t row = 0; row < element.rows && !element.parts.empty() && file.whole(); ++row) {
    for (const RowPart& part : element.parts) {
      const std::string_view word = next_word();
      std::int64_t more = part.length ? ParseInteger(word).value_or(0) : 0;
      for (; more > 0 && file.whole(); --more) next_word();
    }
  }
  return at;
}

bool ProbePly(Probe& file, bool named) {
  if (!file.Matches(IsPly)) return false;
  if (!named && file.Peek(0, kLongestPlyHeader).find("\nformat ") == std::string::npos)
    return false;
  const auto header = ReadPlyHeader(file);
  if (!header) return true;
  std::uint64_t at = header->size;
  for (const Element& element : header->elements) {
    if (file.size() > kLargestWalked && (header->text || element.has_lists())) break;
    at = header->text ? WalkText(file, at, element) : WalkBinary(file, at, element);
  }
  return true;
}

// Moves `at` past them. A cut in a binary file is left for the probe to tell.
Result<PointCloud> ReadVertices(const Array& file, Probe& probe, const PlyHeader& header,
                                const Element& vertices, std::uint64_t& at, const Limits& limits) {
  if (header.text) {
    std::string_view text = file.text().substr(at);
    Result<PointCloud> cloud = ParsePoints("PLY", text, vertices.rows, vertices.parts, limits);
    at = file.size() - text.size();
    return cloud;
  }
  const bool repack = vertices.has_lists();
  PointCloud cloud{file, vertices.rows, PackedColumns(vertices.parts, repack ? 0 : at),
                   BigIf(header.big)};
  const std::uint64_t size = SaturatedProduct(vertices.rows, PackedSize(vertices.parts));
  if (repack && probe.Require(at, size))
    cloud.data = Array(DType::kBytes, {static_cast<std::int64_t>(size)});
  at = WalkBinary(probe, at, vertices, cloud.data.bytes().data());
  return cloud;
}

Result<PointCloud> ReadPly(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const auto header = ReadPlyHeader(probe);
  if (!header) {
    return probe.Verdict("PLY").value_or(
        Fault{Reason::kUnsupported, "PLY has a header line that we do not understand"});
  }
  Result<PointCloud> cloud = Fault{Reason::kUnsupported, "PLY has no element named vertex"};
  std::uint64_t at = header->size;
  for (const Element& element : header->elements) {
    if (element.name == "vertex") {
      cloud = ReadVertices(file, probe, *header, element, at, limits);
      if (!cloud.ok()) return cloud;
    } else {
      at = header->text ? WalkText(probe, at, element) : WalkBinary(probe, at, element);
    }
    if (auto fault = probe.Verdict("PLY")) return *fault;
  }
  if (cloud.ok()) DoubtRest("PLY", file.text().substr(at), cloud.value());
  return cloud;
}

Decoded DecodePly(FileBytes& file, const DecodeRequest& request) {
  return PickColumns("PLY", ReadPly(file.Whole(), request.limits), request);
}

}  // namespace

constexpr FileCodec kPlyCodec = {
    .name = "PLY",
    .matches = IsPly,
    .endings = "ply",
    .options = "key",
    .loose = true,
    .decode = DecodePly,
    .probe = ProbePly,
};

}  // namespace sureload
