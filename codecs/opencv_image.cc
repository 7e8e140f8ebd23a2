#include "codecs/opencv_image.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <limits>
#include <vector>

#include "codecs/byte_view.h"
#include "codecs/image_header.h"
#include "codecs/opencv_plugin.h"
#include "loader/values/elements.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

constexpr int kUnchanged = -1;
constexpr int kGrayscale = 0;

// The plugin lies beside the library that holds this code, or in the lib folder beside a program's.
decltype(&SureloadOpenCvDecode) LoadPlugin() {
  namespace fs = std::filesystem;
  Dl_info self{};
  dladdr(&kUnchanged, &self);
  std::string cause = "it is not installed beside sureload";
  for (const char* owner : {self.dli_fname, "/proc/self/exe"}) {
    std::error_code unresolved;
    const fs::path folder = fs::canonical(owner != nullptr ? owner : "", unresolved).parent_path();
    for (const char* relative : {".", "../" SURELOAD_LIBDIR}) {
      const fs::path file = folder / relative / "libsureload_opencv.so";
      if (unresolved || !fs::exists(file)) continue;
      void* plugin = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      void* entry = plugin != nullptr ? dlsym(plugin, "SureloadOpenCvDecode") : nullptr;
      if (entry != nullptr) return reinterpret_cast<decltype(&SureloadOpenCvDecode)>(entry);
      cause = dlerror();
    }
  }
  throw OutageError(
      fmt::format("WebP, TIFF, BMP and PNM files need libsureload_opencv.so: {}", cause));
}

void TakeImage(void* context, int height, int width, int channels, int depth, const void* data) {
  constexpr std::array kDepths = {DType::kUint8, DType::kInt8,    DType::kUint16,  DType::kInt16,
                                  DType::kInt32, DType::kFloat32, DType::kFloat64, DType::kFloat16};
  const Array image(kDepths.at(depth),
                    channels == 1 ? Shape{height, width} : Shape{height, width, channels});
  std::memcpy(image.bytes().data(), data, image.bytes().size());
  *static_cast<std::optional<Array>*>(context) = image;
}

// A copy whose palette maps each id to the gray of that value, so that OpenCV returns the ids.
std::vector<std::byte> WithIdentityPalette(Bytes bytes) {
  const ByteView view{bytes};
  std::vector<std::byte> copy(bytes.begin(), bytes.end());
  const std::int64_t entry = view.U32(14) == 12 ? 3 : 4;
  std::int64_t at = 14 + view.U32(14);
  for (int id = 0; id < 256 && at + entry <= view.U32(10) && view.Has(at, entry);
       ++id, at += entry) {
    std::fill_n(copy.begin() + at, 3, static_cast<std::byte>(id));
  }
  return copy;
}

}  // namespace

Result<Array> RunOpenCv(Kind kind, Bytes bytes, int flags, const Limits& limits) {
  const auto header = ReadImageHeader(kind, bytes);
  if (!header.ok()) return header.fault();
  const ImageHeader& size = header.value();
  if (auto fault = CheckImageSize(size.height, size.width, size.bytes_per_pixel, limits))
    return *fault;
  if (bytes.size() > static_cast<std::size_t>(std::numeric_limits<int>::max())) {
    return Fault{Reason::kUnsupported,
                 fmt::format("OpenCV cannot read a {} file over 2 GiB", Name(kind))};
  }
  static const auto decode = LoadPlugin();
  std::optional<Array> image;
  if (!decode(bytes.data(), bytes.size(), flags, TakeImage, &image)) throw std::bad_alloc();
  if (image) return *image;
  return Fault{Reason::kCorrupt,
               fmt::format("{} is damaged, or of a kind that OpenCV cannot decode", Name(kind))};
}

Result<Array> DecodeWithOpenCv(Kind kind, Bytes bytes, const ImageOptions& options) {
  if (const auto header = ReadImageHeader(kind, bytes);
      options.color == Color::kStored && header.ok() && header.value().palette) {
    if (kind == Kind::kBmp)
      return RunOpenCv(kind, WithIdentityPalette(bytes), kGrayscale, options.limits);
    return Fault{Reason::kUnsupported,
                 "the ids of a palette TIFF cannot be read; save masks as PNG"};
  }
  auto image = RunOpenCv(kind, bytes, kUnchanged, options.limits);
  if (image.ok() && image.value().shape().size() == 3 && image.value().shape()[2] >= 3) {
    const std::size_t channels = image.value().shape()[2];
    VisitScalar(image.value().dtype(), [&]<typename T>(T) {
      const std::span<T> values = Scalars<T>(image.value());
      for (std::size_t i = 0; i < values.size(); i += channels) std::swap(values[i], values[i + 2]);
    });
  }
  return image;
}

}  // namespace sureload
