// The Point Cloud Library's format.

#include <liblzf/lzf.h>

#include <algorithm>
#include <map>

#include "codecs/byte_view.h"
#include "codecs/formats/npy.h"
#include "codecs/point_cloud.h"
#include "codecs/registry.h"
#include "values/text.h"

namespace sureload {
namespace {

struct PcdHeader {
  std::vector<RowPart> parts;
  std::int64_t points = 0;
  std::string encoding;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t data_size() const {
    return SaturatedProduct(points, PackedSize(parts));
  }
};

bool IsPcd(Bytes start) {
  std::string_view text = AsText(start).substr(0, 4096);
  if (text.starts_with("# .PCD")) return true;
  while (text.starts_with('#')) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return (text.starts_with("VERSION ") || text.starts_with("FIELDS ")) &&
         text.find("FIELDS ") != std::string_view::npos &&
         text.find("\nSIZE ") != std::string_view::npos;
}

using PcdLines = std::map<std::string_view, std::vector<std::string_view>>;

// Empty if the lines do not agree.
std::vector<RowPart> ParsePcdParts(PcdLines& lines) {
  const auto& names = lines["FIELDS"];
  lines.try_emplace("COUNT", names.size(), "1");
  if (lines["SIZE"].size() != names.size() || lines["TYPE"].size() != names.size() ||
      lines["COUNT"].size() != names.size())
    return {};
  std::vector<RowPart> parts;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto dtype = FromNumpyCode(Lower(lines["TYPE"][i]) + std::string(lines["SIZE"][i]));
    const std::int64_t count = ParseInteger(lines["COUNT"][i]).value_or(-1);
    if (!dtype || !ListsWord("I U F", lines["TYPE"][i]) || SizeOf(*dtype) > 8 || count < 1 ||
        count > (1 << 24))
      return {};
    parts.push_back({std::string(names[i]), *dtype, count});
  }
  return parts;
}

// The header means nothing unless the file is whole afterwards.
PcdHeader WalkPcd(Probe& file) {
  const std::string_view head = file.Peek(0, 1 << 16);
  const std::size_t end = head.find('\n', SaturatedSum(head.find("\nDATA "), 1));
  if (end == std::string_view::npos) {
    head.size() == file.size() ? file.Lacks("its header does")
                               : file.Damaged("its header has no end");
    return {};
  }
  PcdLines lines;
  for (std::string_view line : Split(head.substr(0, end), '\n')) {
    const std::string_view key = TakeWord(line);
    lines[key] = Words(line);
  }
  const auto word = [&](std::string_view key) { return lines[key].empty() ? "" : lines[key][0]; };
  const auto number = [&](std::string_view key) { return ParseInteger(word(key)); };
  const auto grid = static_cast<std::int64_t>(
      SaturatedProduct(number("WIDTH").value_or(-1), number("HEIGHT").value_or(1)));
  PcdHeader header{ParsePcdParts(lines), number("POINTS").value_or(grid), std::string(word("DATA")),
                   end + 1};
  if (PackedSize(header.parts) == 0 || header.points < 0 ||
      !ListsWord("ascii binary binary_compressed", header.encoding)) {
    file.Damaged("its header does not describe its points");
  } else if (header.encoding == "binary") {
    file.Require(header.size, header.data_size());
  } else if (header.encoding == "binary_compressed" && header.points > 0) {
    file.Require(header.size + 8, file.Number(header.size, 4));
    if (file.Number(header.size + 4, 4) != header.data_size())
      file.Damaged("its two sizes disagree");
  }
  return header;
}

bool ProbePcd(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kLargestCounted = 256 << 20;
  if (!file.Matches(IsPcd)) return false;
  const PcdHeader header = WalkPcd(file);
  if (!file.whole() || header.encoding != "ascii" || file.size() > kLargestCounted) return true;
  std::string_view text = file.Peek(header.size, file.size());
  std::uint64_t wanted = 0;
  for (const RowPart& part : header.parts)
    wanted = SaturatedSum(wanted, SaturatedProduct(header.points, part.count));
  while (wanted > 0 && !TakeWord(text).empty()) --wanted;
  if (wanted > 0) file.Lacks("its last point does");
  return true;
}

// Here each column lies whole, after the one before it.
Result<PointCloud> InflatePcd(const Array& file, const PcdHeader& header, const Limits& limits) {
  const Shape shape = {static_cast<std::int64_t>(header.data_size())};
  if (auto fault = CheckDecodedSize(DType::kBytes, shape, limits)) return *fault;
  PointCloud cloud{Array(DType::kBytes, shape), header.points, PackedColumns(header.parts, 0)};
  const std::int64_t packed = ByteView{file.bytes()}.U32(header.size);
  if (packed == 0 || lzf_decompress(file.bytes().data() + header.size + 8, packed,
                                    cloud.data.bytes().data(), shape[0]) != shape[0])
    return Fault{Reason::kCorrupt, "PCD is damaged: its points do not inflate to their size"};
  for (PointColumn& column : cloud.columns) {
    column.offset *= header.points;
    column.stride = SizeOf(column.dtype) * column.count;
  }
  return cloud;
}

Result<PointCloud> ReadPcd(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const PcdHeader header = WalkPcd(probe);
  if (auto fault = probe.Verdict("PCD")) return *fault;
  PointCloud cloud{file, header.points, PackedColumns(header.parts, header.size)};
  if (header.encoding == "binary_compressed")
    return header.points > 0 ? InflatePcd(file, header, limits) : cloud;
  std::string_view rest = file.text().substr(header.size);
  if (header.encoding == "binary") {
    rest.remove_prefix(header.data_size());
  } else {
    Result<PointCloud> parsed = ParsePoints("PCD", rest, header.points, header.parts, limits);
    if (!parsed.ok()) return parsed;
    cloud = std::move(parsed.value());
  }
  DoubtRest("PCD", rest, cloud);
  return cloud;
}

Decoded DecodePcd(FileBytes& file, const DecodeRequest& request) {
  return PickColumns("PCD", ReadPcd(file.Whole(), request.limits), request);
}

}  // namespace

constexpr FileCodec kPcdCodec = {
    .name = "PCD",
    .matches = IsPcd,
    .endings = "pcd",
    .options = "key",
    .loose = true,
    .decode = DecodePcd,
    .probe = ProbePcd,
};

}  // namespace sureload
