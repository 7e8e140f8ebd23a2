#include "codecs/npz_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libdeflate.h>

#include <cstdint>

#include "codecs/formats/npy.h"

namespace sureload {
namespace {

// Each field is a value and its size in bytes.
std::string LittleEndian(std::initializer_list<std::pair<std::uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, size] : fields) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

std::string NpyHeader(const Array& array) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   NumpyCode(array.dtype()), fmt::join(array.shape(), ", "),
                                   array.shape().size() == 1 ? "," : "");
  header.append(63 - (header.size() + 10) % 64, ' ');
  return "\x93NUMPY" + LittleEndian({{1, 2}, {header.size() + 1, 2}}) + header + "\n";
}

}  // namespace

void WriteNpz(const std::vector<std::pair<std::string, Array>>& arrays,
              const std::function<void(std::string_view)>& write) {
  constexpr std::uint64_t kSeeZip64 = 0xffffffff;
  constexpr std::uint64_t kVersion = 45;
  constexpr std::uint64_t kUtf8Names = 0x800;
  constexpr std::uint64_t kFirstDate = 0x21;
  std::string directory;
  std::uint64_t offset = 0;
  for (const auto& [key, array] : arrays) {
    const std::string name = key + ".npy";
    const std::string header = NpyHeader(array);
    const std::uint64_t size = header.size() + array.text().size();
    std::uint32_t crc = libdeflate_crc32(0, header.data(), header.size());
    if (array.size() > 0) crc = libdeflate_crc32(crc, array.text().data(), array.text().size());
    const std::string common = LittleEndian({{kVersion, 2},
                                             {kUtf8Names, 2},
                                             {0, 4},
                                             {kFirstDate, 2},
                                             {crc, 4},
                                             {kSeeZip64, 4},
                                             {kSeeZip64, 4},
                                             {name.size(), 2}});
    const std::string local = fmt::format("PK\3\4{}{}{}{}", common, LittleEndian({{20, 2}}), name,
                                          LittleEndian({{1, 2}, {16, 2}, {size, 8}, {size, 8}}));
    directory += fmt::format("PK\1\2{}{}{}{}{}", LittleEndian({{kVersion, 2}}), common,
                             LittleEndian({{28, 2}, {0, 6}, {0, 4}, {kSeeZip64, 4}}), name,
                             LittleEndian({{1, 2}, {24, 2}, {size, 8}, {size, 8}, {offset, 8}}));
    write(local + header);
    write(array.text());
    offset += local.size() + size;
  }
  const std::uint64_t count = arrays.size();
  write(directory);
  write("PK\6\6" + LittleEndian({{44, 8},
                                 {kVersion, 2},
                                 {kVersion, 2},
                                 {0, 8},
                                 {count, 8},
                                 {count, 8},
                                 {directory.size(), 8},
                                 {offset, 8}}));
  write("PK\6\7" + LittleEndian({{0, 4}, {offset + directory.size(), 8}, {1, 4}}));
  write("PK\5\6" +
        LittleEndian({{0, 4}, {0xffff, 2}, {0xffff, 2}, {kSeeZip64, 4}, {kSeeZip64, 4}, {0, 2}}));
}

}  // namespace sureload
