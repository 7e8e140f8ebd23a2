// Gives cv::imdecode's "image" for the flags in `choice`, or nothing if it fails. OpenCV's
// imgcodecs loads over a hundred libraries on Debian.

#include <array>
#include <new>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "codecs/plugins/plugin.h"

void SureloadRunPlugin(sureload::PluginJob& job) try {
  using enum sureload::DType;
  constexpr std::array kDepths = {kUint8, kInt8,    kUint16,  kInt16,
                                  kInt32, kFloat32, kFloat64, kFloat16};
  const cv::Mat image =
      cv::imdecode(cv::_InputArray(reinterpret_cast<const unsigned char*>(job.file.data()),
                                   static_cast<int>(job.file.size())),
                   static_cast<int>(job.choice));
  if (image.empty()) return;
  sureload::Shape shape = {image.rows, image.cols};
  if (image.channels() > 1) shape.push_back(image.channels());
  if (std::byte* out = job.allocate("image", kDepths.at(image.depth()), shape))
    image.copyTo(cv::Mat(image.rows, image.cols, image.type(), out));
} catch (const cv::Exception& error) {
  if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
}
