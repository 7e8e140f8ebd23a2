#include "codecs/opencv_image.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <limits>

#include "codecs/opencv_plugin.h"
#include "os/optional_library.h"
#include "values/elements.h"

namespace sureload {
namespace {

void TakeImage(void* context, int height, int width, int channels, int depth, const void* data) {
  constexpr std::array kDepths = {DType::kUint8, DType::kInt8,    DType::kUint16,  DType::kInt16,
                                  DType::kInt32, DType::kFloat32, DType::kFloat64, DType::kFloat16};
  const Array image(kDepths.at(depth),
                    channels == 1 ? Shape{height, width} : Shape{height, width, channels});
  std::memcpy(image.bytes().data(), data, image.bytes().size());
  *static_cast<std::optional<Array>*>(context) = image;
}

struct OpenCv {
  // The first decode makes OpenCV's own statics, which a fork must not interrupt either.
  OpenCv() {
    constexpr std::string_view kPixel = "P5 1 1 255 .";
    std::optional<Array> image;
    decode(kPixel.data(), kPixel.size(), kImreadUnchanged, TakeImage, &image);
  }

  SharedLibrary plugin{{"libsureload_opencv.so"},
                       "WebP, TIFF, BMP and PNM files need libsureload_opencv.so beside sureload, "
                       "and OpenCV",
                       "libopencv-imgcodecs-dev"};
  decltype(&SureloadOpenCvDecode) decode =
      plugin.Find<decltype(SureloadOpenCvDecode)>("SureloadOpenCvDecode");
};

}  // namespace

Result<Array> RunOpenCv(const FileCodec& codec, Bytes bytes, int flags, const Limits& limits) {
  const auto header = codec.image.value().read_header(bytes);
  if (!header.ok()) return header.fault();
  const ImageHeader& size = header.value();
  if (auto fault = CheckImageSize(size.height, size.width, size.bytes_per_pixel, limits))
    return *fault;
  if (bytes.size() > static_cast<std::size_t>(std::numeric_limits<int>::max())) {
    return Fault{Reason::kUnsupported,
                 fmt::format("OpenCV cannot read a {} file over 2 GiB", codec.name)};
  }
  const auto decode = OptionalLibrary<OpenCv>().decode;
  std::optional<Array> image;
  if (!decode(bytes.data(), bytes.size(), flags, TakeImage, &image)) throw std::bad_alloc();
  if (image) return *image;
  return Fault{Reason::kCorrupt,
               fmt::format("{} is damaged, or of a kind that OpenCV cannot decode", codec.name)};
}

Result<Array> DecodeWithOpenCv(const FileCodec& codec, Bytes bytes, const Limits& limits) {
  auto image = RunOpenCv(codec, bytes, kImreadUnchanged, limits);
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
