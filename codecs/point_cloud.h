#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/codec.h"

// For the formats that hold points, each with the same named values.

namespace sureload {

struct PointColumn {
  std::string name;
  DType dtype = DType::kUint8;
  /// The first point's place in the data, and the step to the next.
  std::uint64_t offset = 0;
  std::uint64_t stride = 0;
  /// The values that lie side by side there.
  std::int64_t count = 1;
  /// If `bits` is not 0, the value is that many bits of a byte, from `first_bit` up.
  int first_bit = 0;
  int bits = 0;
  /// If set, the value is a float64: what is stored times this, plus `shift`.
  std::optional<double> scale;
  double shift = 0;
};

struct PointCloud {
  /// It holds all that the columns point at.
  Array data;
  std::int64_t points = 0;
  std::vector<PointColumn> columns;
  std::endian order = std::endian::little;
  /// A fault that the `keep` action may overrule.
  std::optional<Fault> doubt;
};

/// For each field, the columns that its key lists as [points, values]. Their type is the one that
/// NumPy would stack them in.
Decoded PickColumns(std::string_view format, const Result<PointCloud>& cloud,
                    const DecodeRequest& request);

/// A stretch of each row of a file.
struct RowPart {
  std::string name;
  DType dtype = DType::kUint8;
  std::int64_t count = 1;
  /// If set, the part is a list that begins with its length, in this type. Lists give no column.
  std::optional<DType> length;
};

/// The size of a row without its lists.
std::uint64_t PackedSize(std::span<const RowPart> parts);
/// The columns of such rows, which follow one another from `start` on.
std::vector<PointColumn> PackedColumns(std::span<const RowPart> parts, std::uint64_t start);
/// Takes one line for each point off `text`.
Result<PointCloud> ParsePoints(std::string_view format, std::string_view& text, std::int64_t points,
                               std::span<const RowPart> parts, const Limits& limits);
/// Doubts the cloud if what follows its last part is more than padding.
void DoubtRest(std::string_view format, std::string_view rest, PointCloud& cloud);

}  // namespace sureload
