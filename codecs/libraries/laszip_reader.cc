#include <fmt/core.h>
#include <laszip/laszip_api.h>

#include <array>
#include <boost/interprocess/streams/bufferstream.hpp>
#include <cstring>
#include <utility>

#include "codecs/formats/las_columns.h"
#include "codecs/libraries/readers.h"
#include "codecs/wrong_file.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

struct LibLaszip {
  SharedLibrary library = LoadLibrary(kLaszipLibrary);
  SURELOAD_FUNCTION(laszip_close_reader);
  SURELOAD_FUNCTION(laszip_create);
  SURELOAD_FUNCTION(laszip_destroy);
  SURELOAD_FUNCTION(laszip_get_error);
  SURELOAD_FUNCTION(laszip_get_point_pointer);
  SURELOAD_FUNCTION(laszip_read_point);
  // The one way to read from memory takes a stream, and so has a C++ name.
  decltype(&laszip_open_reader_stream) open_stream =
      library.Find<decltype(laszip_open_reader_stream)>("_Z25laszip_open_reader_streamPvRSiPi");
};

// Returns whether the point fills the record exactly.
bool PackRecord(const laszip_point& point, int format, std::span<std::byte> record) {
  std::size_t at = 0;
  const auto put = [&](const void* from, std::size_t size) {
    if (at + size <= record.size() && size > 0) std::memcpy(&record[at], from, size);
    at += size;
  };
  // The struct begins as the records of the older formats do.
  put(&point, format < 6 ? 20 : 14);
  if (format >= 6) {
    const std::array flags = {
        static_cast<std::uint8_t>(point.extended_return_number | point.extended_number_of_returns
                                                                     << 4),
        static_cast<std::uint8_t>(point.extended_classification_flags |
                                  point.extended_scanner_channel << 4 |
                                  point.scan_direction_flag << 6 | point.edge_of_flight_line << 7),
        point.extended_classification, point.user_data};
    put(flags.data(), 4);
    put(&point.extended_scan_angle, 2);
    put(&point.point_source_ID, 2);
  }
  if (LasHasTime(format)) put(&point.gps_time, 8);
  if (LasHasColor(format)) put(point.rgb, LasHasInfrared(format) ? 8 : 6);
  if (LasHasWave(format)) put(point.wave_packet, 29);
  put(point.extra_bytes, point.num_extra_bytes);
  return at == record.size();
}

}  // namespace

Result<Array> InflateLaz(Bytes file, const LasRecords& records) {
  const auto& lib = OptionalLibrary<LibLaszip>();
  const std::string_view text = AsText(file);
  boost::interprocess::ibufferstream stream(text.data(), text.size());
  laszip_POINTER created = nullptr;
  if (lib.laszip_create(&created) != 0) throw std::bad_alloc();
  const auto close = [&](laszip_POINTER reader) {
    lib.laszip_close_reader(reader);
    lib.laszip_destroy(reader);
  };
  const std::unique_ptr<void, decltype(close)> reader(created, close);
  const auto failure = [&]() -> Fault {
    laszip_CHAR* message = nullptr;
    lib.laszip_get_error(reader.get(), &message);
    const std::string_view cause = Trim(message);
    if (cause.find("upgrade") != std::string_view::npos ||
        cause.find("not supported") != std::string_view::npos)
      return {Reason::kUnsupported,
              fmt::format("LAZ is of a kind that this LASzip does not read: {}", cause)};
    return {Reason::kCorrupt, fmt::format("LAZ is damaged: {}", cause)};
  };
  laszip_BOOL compressed = 0;
  laszip_point* point = nullptr;
  if (lib.open_stream(reader.get(), stream, &compressed) != 0 ||
      lib.laszip_get_point_pointer(reader.get(), &point) != 0)
    return failure();
  const Array inflated(DType::kBytes, {records.count * records.size});
  for (std::int64_t i = 0; i < records.count; ++i) {
    if (lib.laszip_read_point(reader.get()) != 0) return failure();
    if (!PackRecord(*point, records.format,
                    inflated.bytes().subspan(i * records.size, records.size)))
      return Fault{Reason::kCorrupt, "LAZ is damaged: its header does not describe its points"};
  }
  // LASzip makes this check of every chunk but the last.
  if (records.end && std::cmp_not_equal(static_cast<std::streamoff>(stream.tellg()), *records.end))
    return Doubt("LAZ has points that do not end where their chunk does, as damage leaves",
                 inflated);
  return inflated;
}

}  // namespace sureload
