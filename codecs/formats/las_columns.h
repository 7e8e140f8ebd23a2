#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codecs/byte_view.h"
#include "codecs/point_cloud.h"

namespace sureload {

inline constexpr int kLastLasFormat = 10;

// What a point format's records hold after their common part, in this order.
inline bool LasHasTime(int format) { return format != 0 && format != 2; }
inline bool LasHasColor(int format) {
  return format == 2 || format == 3 || format == 5 || format == 7 || format == 8 || format == 10;
}
inline bool LasHasInfrared(int format) { return format == 8 || format == 10; }
inline bool LasHasWave(int format) { return format == 4 || format == 5 || format >= 9; }

/// The columns of a LAS file's records, by laspy's names, with offsets from a record's start.
/// `extra` describes those beyond the format's own. Nothing if the records are too short for them.
std::optional<std::vector<PointColumn>> LasColumns(ByteView header, int format, ByteView extra);

}  // namespace sureload
