#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "sureload/array.h"

// Small files of each format, made in memory.

namespace sureload {

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::vector<T> Values(const Array& array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

template <typename T>
Array ArrayOf(const std::vector<T>& values, const Shape& shape) {
  Array array(DTypeOf<T>(), shape);
  std::ranges::copy(values, array.values<T>().begin());
  return array;
}

Array FileOf(std::string_view bytes);
std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false);
/// A noisy picture, [height, width, channels].
Array Picture(int height, int width, int channels);
std::string EncodeJpeg(const Array& picture, bool progressive = false, int subsampling = 2);
struct JpegStyle {
  bool progressive = false;
  /// The luma's sampling factors.
  int across = 2;
  int down = 2;
  int quality = 75;
  int restart_interval = 0;
  bool own_tables = false;
};
std::string EncodeJpeg(const Array& picture, const JpegStyle& style);
std::string EncodePng(const Array& picture);
std::string Zstd(const std::string& plain);
std::string Gzip(const std::string& plain);
std::string Npz(const Array& array);
std::string WithTarChecksum(std::string header);
/// A header, the bytes and their padding.
std::string TarEntry(const std::string& name, const std::string& bytes, char type = '0');

}  // namespace sureload
