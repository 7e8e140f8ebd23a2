#include "tests/cpp/structured_files.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "tests/cpp/fixtures.h"

namespace sureload {
namespace {

using namespace std::string_literals;

std::string Little(std::uint64_t value, int width) {
  std::string bytes;
  for (; width > 0; --width, value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

std::string Big(std::uint64_t value, int width) {
  std::string bytes = Little(value, width);
  std::ranges::reverse(bytes);
  return bytes;
}

// Zeros, with pieces at their places.
std::string Laid(std::size_t size,
                 std::initializer_list<std::pair<std::size_t, std::string>> pieces) {
  std::string bytes(size, '\0');
  for (const auto& [at, piece] : pieces) bytes.replace(at, piece.size(), piece);
  return bytes;
}

std::string Mp4Box(const std::string& type, const std::string& body) {
  return Big(body.size() + 8, 4) + type + body;
}

std::string Tiff(int word) {
  const auto entry = [&](int tag, int count, std::uint64_t value) {
    return Little(tag, 2) + Little(3, 2) + Little(count, word) + Little(value, word);
  };
  const std::string head = word == 4 ? "II*\0"s + Little(8, 4) : "II+\0\x08\0\0\0"s + Little(16, 8);
  const std::string directory = Little(6, word == 4 ? 2 : 8) + entry(256, 1, 4) + entry(257, 1, 2) +
                                entry(258, 1, 8) + entry(273, 2, 200 + (204 << 16)) +
                                entry(278, 1, 1) + entry(279, 2, 4 + (4 << 16));
  return Laid(208, {{0, head + directory}});
}

std::string Las(bool compressed) {
  return Laid(compressed ? 460 : 440,
              {{0, "LASF"},
               {24, "\1\2"},
               {94, Little(227, 2) + Little(400, 4) + Little(1, 4) + (compressed ? "\x80" : "\0"s) +
                        Little(20, 2) + Little(2, 4)},
               {229, "laszip encoded"},
               {245, Little(22204, 2) + Little(119, 2)},
               {281, Little(2, 2)},
               {400, Little(451, 8)},
               {compressed ? 455 : 430, Little(1, 4)}});
}

}  // namespace

std::map<std::string, std::vector<std::string>> StructuredFiles() {
  const std::string hdf5 = "\x89HDF\r\n\x1a\n";
  const std::string undefined(8, '\xff');
  const std::string tensors = R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}})";
  const std::string ply =
      " 1.0\nelement vertex 2\nproperty float x\nelement face 1\nproperty list uchar int v\n"
      "end_header\n";
  const std::string wav = "WAVEfmt " + Little(16, 4) + std::string(16, '\1') + "data";
  return {
      {"h5",
       {Laid(96, {{0, hdf5}, {13, "\x08"}, {40, Little(96, 8) + undefined}}),
        Laid(64, {{0, hdf5 + "\2\x08"}, {20, undefined + Little(64, 8)}})}},
      {"las", {Las(false), Las(true)}},
      {"mp4",
       {Mp4Box("ftyp", "isom") + Mp4Box("mdat", "abcd") + Mp4Box("moov", Mp4Box("trak", "")),
        Mp4Box("ftyp", "isom") + Mp4Box("moov", Mp4Box("trak", "")) + Big(1, 4) + "mdat" +
            Big(18, 8) + "ab"}},
      {"nii",
       {Laid(364, {{0, Little(348, 4)},
                   {40, Little(2, 2) + Little(2, 2) + Little(3, 2)},
                   {72, Little(16, 2)},
                   {108, Little(std::bit_cast<std::uint32_t>(352.0F), 4)},
                   {344, "n+1"}}),
        Laid(546, {{0, Big(540, 4) + "n+2"},
                   {14, Big(8, 2) + Big(1, 8) + Big(2, 8)},
                   {168, Big(544, 8)}})}},
      {"npy", {Npy("<U2", "(2,)", std::string(16, 'x'))}},
      {"parquet", {"PAR1\x15xyfooter" + Little(6, 4) + "PAR1"}},
      {"ply",
       {"ply\nformat ascii" + ply + "1\n2\n2 0 1",
        "ply\nformat binary_big_endian" + ply + "aaaabbbb\1cccc"}},
      {"safetensors", {Little(tensors.size(), 8) + tensors + "abcd"}},
      {"tif", {Tiff(4), Tiff(8)}},
      {"wav",
       {"RIFF" + Little(40, 4) + wav + Little(4, 4) + "abcd",
        "RF64" + undefined.substr(4) + "WAVEds64" + Little(16, 4) + Little(0, 8) + Little(4, 8) +
            wav.substr(4) + undefined.substr(4) + "abcd"}},
      {"zip", {Npz(Picture(2, 2, 1))}},
  };
}

}  // namespace sureload
