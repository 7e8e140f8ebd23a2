#include "codecs/opencv_image.h"

#include <array>
#include <cstring>
#include <limits>

#include "codecs/opencv_plugin.h"
#include "os/optional_library.h"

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
                       "this needs libsureload_opencv.so beside sureload, and OpenCV",
                       "libopencv-imgcodecs-dev"};
  decltype(&SureloadOpenCvDecode) decode =
      plugin.Find<decltype(SureloadOpenCvDecode)>("SureloadOpenCvDecode");
};

}  // namespace

std::optional<Array> RunOpenCv(Bytes bytes, int flags) {
  std::optional<Array> image;
  if (bytes.size() > static_cast<std::size_t>(std::numeric_limits<int>::max())) return image;
  if (!OptionalLibrary<OpenCv>().decode(bytes.data(), bytes.size(), flags, TakeImage, &image))
    throw std::bad_alloc();
  return image;
}

}  // namespace sureload
