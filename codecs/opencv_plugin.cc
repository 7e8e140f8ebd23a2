#include "codecs/opencv_plugin.h"

#include <new>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

bool SureloadOpenCvDecode(const void* bytes, std::size_t size, int flags, SureloadTakeImage take,
                          void* context) {
  try {
    cv::Mat image = cv::imdecode(
        cv::_InputArray(static_cast<const unsigned char*>(bytes), static_cast<int>(size)), flags);
    if (image.empty()) return true;
    if (!image.isContinuous()) image = image.clone();
    take(context, image.rows, image.cols, image.channels(), image.depth(), image.data);
    return true;
  } catch (const cv::Exception& error) {
    return error.code != cv::Error::StsNoMem;
  } catch (const std::bad_alloc&) {
    return false;
  }
}
