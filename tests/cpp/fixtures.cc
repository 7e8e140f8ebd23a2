#include "tests/cpp/fixtures.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <png.h>
#include <zstd.h>

#include <cstdio>
#include <stdexcept>
// clang-format off
#include <jpeglib.h>
// clang-format on

#include "codecs/npz_writer.h"
#include "values/random.h"

namespace sureload {

Array FileOf(std::string_view bytes) {
  Array file(DType::kBytes, {std::ssize(bytes)});
  bytes.copy(reinterpret_cast<char*>(file.bytes().data()), bytes.size());
  return file;
}

std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr,
                                   fortran ? "True" : "False", shape);
  header.resize(118, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + data;
}

Array Picture(int height, int width, int channels) {
  Array picture(DType::kUint8, {height, width, channels});
  Random random(height * 1000 + width);
  int i = 0;
  for (std::uint8_t& value : picture.values<std::uint8_t>())
    value = (i++ * 7 / width + random.Below(60)) % 256;
  return picture;
}

std::string EncodeJpeg(const Array& picture, bool progressive, int subsampling) {
  return EncodeJpeg(picture, JpegStyle{progressive, subsampling, subsampling});
}

std::string EncodeJpeg(const Array& picture, const JpegStyle& style) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* out = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &out, &size);
  info.image_height = picture.shape()[0];
  info.image_width = picture.shape()[1];
  info.input_components = static_cast<int>(picture.shape()[2]);
  info.in_color_space = info.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, style.quality, TRUE);
  info.comp_info[0].h_samp_factor = style.across;
  info.comp_info[0].v_samp_factor = style.down;
  info.restart_interval = style.restart_interval;
  info.optimize_coding = style.own_tables ? TRUE : FALSE;
  if (style.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    JSAMPROW row =
        &picture.values<JSAMPLE>()[picture.size() / info.image_height * info.next_scanline];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string bytes(reinterpret_cast<char*>(out), size);
  std::free(out);
  return bytes;
}

std::string EncodePng(const Array& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.shape()[1]),
                  .height = static_cast<png_uint_32>(picture.shape()[0]),
                  .format = static_cast<png_uint_32>(picture.shape()[2] - 1)};
  std::string bytes(2 * picture.size() + 1024, '\0');
  std::size_t size = bytes.size();
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.bytes().data(), 0,
                                nullptr) == 0)
    throw std::runtime_error(image.message);
  return bytes.substr(0, size);
}

std::string Zstd(const std::string& plain) {
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  return packed;
}

std::string Gzip(const std::string& plain) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(6);
  std::string packed(plain.size() + 1024, '\0');
  packed.resize(libdeflate_gzip_compress(compressor, plain.data(), plain.size(), packed.data(),
                                         packed.size()));
  libdeflate_free_compressor(compressor);
  return packed;
}

std::string WithTarChecksum(std::string header) {
  header.replace(148, 8, 8, ' ');
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  return header.replace(148, 6, fmt::format("{:06o}", sum));
}

std::string TarEntry(const std::string& name, const std::string& bytes, char type) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name)
      .replace(124, 11, fmt::format("{:011o}", bytes.size()))
      .replace(257, 5, "ustar");
  header[156] = type;
  return WithTarChecksum(header) + bytes + std::string((512 - bytes.size() % 512) % 512, '\0');
}

std::string Npz(const Array& array) {
  std::string bytes;
  WriteNpz({{"a", array}}, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace sureload
