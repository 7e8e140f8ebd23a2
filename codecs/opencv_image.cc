#include "codecs/opencv_image.h"

#include <limits>

#include "codecs/run_plugin.h"

namespace sureload {
namespace {

constexpr LibraryName kOpenCvLibrary{"opencv",
                                     "this needs libsureload_opencv.so beside sureload, and OpenCV",
                                     "libopencv-imgcodecs-dev"};

std::optional<Array> CallOpenCv(Bytes bytes, int flags) {
  const auto output = RunPlugin<kOpenCvLibrary>(
      {bytes, flags}, {.decoded_bytes = std::numeric_limits<std::uint64_t>::max()});
  if (!output.ok() || output.value().arrays.empty()) return std::nullopt;
  return output.value().arrays.at("image");
}

// The first decode makes OpenCV's own statics, which a fork must not interrupt either.
struct FirstOpenCvDecode {
  FirstOpenCvDecode() {
    CallOpenCv(std::as_bytes(std::span(std::string_view("P5 1 1 255 ."))), kImreadUnchanged);
  }
};

}  // namespace

std::optional<Array> RunOpenCv(Bytes bytes, int flags) {
  if (bytes.size() > static_cast<std::size_t>(std::numeric_limits<int>::max())) return std::nullopt;
  OptionalLibrary<FirstOpenCvDecode>();
  return CallOpenCv(bytes, flags);
}

}  // namespace sureload
