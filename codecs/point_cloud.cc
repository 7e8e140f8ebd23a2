#include "codecs/point_cloud.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

DType StackedType(std::span<const PointColumn* const> columns) {
  std::size_t floats = 0;
  std::size_t signed_size = 0;
  std::size_t unsigned_size = 0;
  for (const PointColumn* column : columns) {
    const DType dtype = column->scale ? DType::kFloat64 : column->dtype;
    std::size_t& size = IsFloat(dtype) ? floats : (Holds(dtype, -1) ? signed_size : unsigned_size);
    size = std::max(size, SizeOf(dtype));
  }
  const auto sized = [](std::initializer_list<DType> types, std::size_t size) {
    const auto* found =
        std::ranges::find_if(types, [&](DType type) { return SizeOf(type) >= size; });
    return found == types.end() ? DType::kFloat64 : *found;
  };
  using enum DType;
  if (floats > 0)
    return sized({kFloat16, kFloat32}, std::max({floats, 2 * signed_size, 2 * unsigned_size}));
  if (signed_size == 0) return sized({kUint8, kUint16, kUint32, kUint64}, unsigned_size);
  return sized({kInt8, kInt16, kInt32, kInt64}, std::max(signed_size, 2 * unsigned_size));
}

// Returns whether every value was kept exactly.
template <typename From, typename To>
bool CopyColumn(const PointCloud& cloud, const PointColumn& column, To* to, std::int64_t width) {
  bool exact = true;
  const std::byte* row = cloud.data.bytes().data() + column.offset;
  for (std::int64_t point = 0; point < cloud.points; ++point) {
    for (std::int64_t i = 0; i < column.count; ++i) {
      std::array<std::byte, sizeof(From)> stored;
      std::memcpy(stored.data(), row + point * column.stride + i * sizeof(From), sizeof(From));
      if (cloud.order != std::endian::native) std::ranges::reverse(stored);
      auto value = Widen(std::bit_cast<From>(stored));
      if constexpr (std::is_same_v<From, std::uint8_t>) {
        if (column.bits > 0) value = (value >> column.first_bit) & ((1 << column.bits) - 1);
      }
      To& out = to[point * width + i];
      out = Narrow<To>(value);
      if constexpr (std::is_same_v<To, double>) {
        if (column.scale) {
          out = out * *column.scale + column.shift;
        } else if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
          exact &= static_cast<long double>(out) == static_cast<long double>(value);
        }
      }
    }
  }
  return exact;
}

Result<std::vector<const PointColumn*>> FindColumns(std::string_view format,
                                                    const PointCloud& cloud, std::string_view key) {
  std::vector<const PointColumn*> picked;
  for (const std::string_view name : Split(key.empty() ? "x,y,z" : key, ',')) {
    const std::size_t before = picked.size();
    std::vector<std::string_view> names;
    for (const PointColumn& column : cloud.columns) {
      names.emplace_back(column.name);
      if (column.name == Trim(name)) picked.push_back(&column);
    }
    if (picked.size() > before) continue;
    return Fault{
        key.empty() ? Reason::kUnsupported : Reason::kMissing,
        fmt::format("{} has no column \"{}\"{}; {}", format, Trim(name),
                    key.empty() ? ", so the field needs a `key`" : "", Suggest(Trim(name), names))};
  }
  return picked;
}

Result<Array> StackColumns(std::string_view format, const PointCloud& cloud, std::string_view key,
                           const Limits& limits) {
  const auto picked = FindColumns(format, cloud, key);
  if (!picked.ok()) return picked.fault();
  std::int64_t width = 0;
  for (const PointColumn* column : picked.value()) width += column->count;
  const DType dtype = StackedType(picked.value());
  if (auto fault = CheckDecodedSize(dtype, {cloud.points, width}, limits)) return *fault;
  const Array stacked(dtype, {cloud.points, width});
  std::int64_t place = 0;
  for (const PointColumn* column : picked.value()) {
    bool exact = true;
    VisitScalar(dtype, [&]<typename To>(To) {
      VisitScalar(column->dtype, [&]<typename From>(From) {
        if constexpr (sizeof(From) <= sizeof(To) && sizeof(To) <= 8) {
          if (cloud.points > 0)
            exact = CopyColumn<From>(cloud, *column, &Scalars<To>(stacked)[place], width);
        }
      });
    });
    if (!exact) {
      return Fault{Reason::kOverflow, fmt::format("{} holds integers in \"{}\" that float64 would "
                                                  "round; give that column a field of its own",
                                                  format, column->name)};
    }
    place += column->count;
  }
  if (!cloud.doubt) return stacked;
  Fault fault = *cloud.doubt;
  fault.remains = stacked;
  return fault;
}

// Returns whether the line holds just those parts.
bool ParsePoint(std::string_view line, std::span<const RowPart> parts, std::byte* to) {
  for (const RowPart& part : parts) {
    std::int64_t count = part.length ? ParseInteger(TakeWord(line)).value_or(-1) : part.count;
    if (count < 0) return false;
    for (; count > 0; --count) {
      const auto number = ParseExactly(TakeWord(line));
      if (!number || !Holds(part.dtype, *number)) return false;
      if (part.length) continue;
      VisitScalar(part.dtype, [&]<typename T>(T) {
        const T value = Narrow<T>(*number);
        to = std::ranges::copy(std::as_bytes(std::span(&value, 1)), to).out;
      });
    }
  }
  return TakeWord(line).empty();
}

}  // namespace

Decoded PickColumns(std::string_view format, const Result<PointCloud>& cloud,
                    const DecodeRequest& request) {
  if (!cloud.ok()) return Decoded::Only(cloud.fault());
  Decoded decoded;
  for (const Field* field : request.fields)
    decoded.arrays.push_back(
        {field->key, StackColumns(format, cloud.value(), field->key, request.limits)});
  return decoded;
}

std::uint64_t PackedSize(std::span<const RowPart> parts) {
  std::uint64_t size = 0;
  for (const RowPart& part : parts) size += part.length ? 0 : SizeOf(part.dtype) * part.count;
  return size;
}

std::vector<PointColumn> PackedColumns(std::span<const RowPart> parts, std::uint64_t start) {
  std::vector<PointColumn> columns;
  const std::uint64_t stride = PackedSize(parts);
  for (const RowPart& part : parts) {
    if (part.length) continue;
    columns.push_back({part.name, part.dtype, start, stride, part.count});
    start += SizeOf(part.dtype) * part.count;
  }
  return columns;
}

Result<PointCloud> ParsePoints(std::string_view format, std::string_view& text, std::int64_t points,
                               std::span<const RowPart> parts, const Limits& limits) {
  const Fault cut{Reason::kTruncated,
                  fmt::format("{} ends before the last of its {}", format, Count(points, "point"))};
  const auto size = static_cast<std::int64_t>(PackedSize(parts));
  // A digit gives at most eight bytes.
  if (SaturatedProduct(points, size) / 8 > text.size()) return cut;
  if (auto fault = CheckDecodedSize(DType::kBytes, {points, size}, limits)) return *fault;
  PointCloud cloud{Array(DType::kBytes, {points * size}), points, PackedColumns(parts, 0),
                   std::endian::native};
  for (std::int64_t point = 0; point < points; ++point) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(line.size());
    if (line.empty()) return cut;
    if (!ParsePoint(line, parts, cloud.data.bytes().data() + point * size)) {
      if (text.empty()) return cut;
      return Fault{
          .reason = Reason::kCorrupt,
          .message = fmt::format("{} is damaged: point {} does not hold what the header lists",
                                 format, point),
          .row = point};
    }
    if (text.empty() && line.back() > ' ') cloud.doubt = MayEndInsideNumber(format);
  }
  return cloud;
}

void DoubtRest(std::string_view format, std::string_view rest, PointCloud& cloud) {
  if (rest.find_first_not_of(std::string_view(" \t\r\n\0", 5)) == std::string_view::npos) return;
  cloud.doubt =
      Doubt(fmt::format("{} has {} bytes more than its header accounts for", format, rest.size()));
}

}  // namespace sureload
