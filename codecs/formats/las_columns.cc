#include "codecs/formats/las_columns.h"

#include <array>

namespace sureload {
namespace {

class RecordLayout {
 public:
  void Add(std::string_view names, DType dtype) {
    for (const std::string_view name : Words(names)) AddOne(name, dtype);
  }
  PointColumn& AddOne(std::string_view name, DType dtype) {
    columns.push_back({std::string(name), dtype, size});
    size += SizeOf(dtype);
    return columns.back();
  }
  /// One byte, from its lowest bit up.
  void AddBits(std::initializer_list<std::pair<std::string_view, int>> parts) {
    int first = 0;
    for (const auto& [name, bits] : parts) {
      columns.push_back(
          {.name = std::string(name), .offset = size, .first_bit = first, .bits = bits});
      first += bits;
    }
    ++size;
  }

  std::vector<PointColumn> columns;
  std::uint64_t size = 0;
};

void AddStandardColumns(RecordLayout& record, int format) {
  using enum DType;
  record.Add("X Y Z", kInt32);
  record.Add("intensity", kUint16);
  if (format < 6) {
    record.AddBits({{"return_number", 3},
                    {"number_of_returns", 3},
                    {"scan_direction_flag", 1},
                    {"edge_of_flight_line", 1}});
    record.AddBits({{"classification", 5}, {"synthetic", 1}, {"key_point", 1}, {"withheld", 1}});
    record.Add("scan_angle_rank", kInt8);
    record.Add("user_data", kUint8);
  } else {
    record.AddBits({{"return_number", 4}, {"number_of_returns", 4}});
    record.AddBits({{"synthetic", 1},
                    {"key_point", 1},
                    {"withheld", 1},
                    {"overlap", 1},
                    {"scanner_channel", 2},
                    {"scan_direction_flag", 1},
                    {"edge_of_flight_line", 1}});
    record.Add("classification user_data", kUint8);
    record.Add("scan_angle", kInt16);
  }
  record.Add("point_source_id", kUint16);
  if (LasHasTime(format)) record.Add("gps_time", kFloat64);
  if (LasHasColor(format)) record.Add("red green blue", kUint16);
  if (LasHasInfrared(format)) record.Add("nir", kUint16);
  if (LasHasWave(format)) {
    record.Add("wavepacket_index", kUint8);
    record.Add("wavepacket_offset", kUint64);
    record.Add("wavepacket_size", kUint32);
    record.Add("return_point_wave_location x_t y_t z_t", kFloat32);
  }
}

void AddExtraColumns(RecordLayout& record, ByteView extra) {
  using enum DType;
  constexpr std::array kTypes = {kUint8, kInt8,   kUint16, kInt16,   kUint32,
                                 kInt32, kUint64, kInt64,  kFloat32, kFloat64};
  constexpr std::uint64_t kDescription = 192;
  constexpr std::int64_t kScaled = 8;
  constexpr std::int64_t kShifted = 16;
  for (std::uint64_t at = 0; extra.Has(at, kDescription) && extra.U8(at + 2) <= 30;
       at += kDescription) {
    const std::int64_t type = extra.U8(at + 2);
    const std::int64_t options = extra.U8(at + 3);
    std::string_view name = AsText(extra.bytes).substr(at + 4, 32);
    name = name.substr(0, name.find('\0'));
    // Type 0 is plain bytes. The others come as one, two or three values.
    for (std::int64_t i = 0; i < (type == 0 ? options : (type + 9) / 10); ++i) {
      PointColumn& column = record.AddOne(name, type == 0 ? kUint8 : kTypes.at((type - 1) % 10));
      if (type == 0 || (options & (kScaled | kShifted)) == 0) continue;
      column.scale = (options & kScaled) != 0 ? extra.F64(at + 112 + 8 * i) : 1;
      column.shift = (options & kShifted) != 0 ? extra.F64(at + 136 + 8 * i) : 0;
    }
  }
}

}  // namespace

std::optional<std::vector<PointColumn>> LasColumns(ByteView header, int format, ByteView extra) {
  const std::uint64_t stride = header.U16(105);
  RecordLayout record;
  AddStandardColumns(record, format);
  if (record.size > stride) return std::nullopt;
  for (int axis = 0; axis < 3; ++axis) {
    PointColumn scaled = record.columns[axis];
    scaled.name = Lower(scaled.name);
    scaled.scale = header.F64(131 + 8 * axis);
    scaled.shift = header.F64(155 + 8 * axis);
    record.columns.push_back(scaled);
  }
  AddExtraColumns(record, extra);
  // A writer that drops extra bytes may leave their description behind.
  std::erase_if(record.columns, [&](const PointColumn& column) {
    return column.offset + SizeOf(column.dtype) > stride;
  });
  for (PointColumn& column : record.columns) column.stride = stride;
  return record.columns;
}

}  // namespace sureload
