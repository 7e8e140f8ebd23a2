#pragma once

#include <cstddef>

// The C interface of libsureload_opencv.so. OpenCV's imgcodecs loads over a hundred libraries on
// Debian, so it sits in a plugin that is opened only when one of its formats turns up.

extern "C" {

/// Called once with the decoded image, which is valid during the call. `depth` is OpenCV's code.
using SureloadTakeImage = void (*)(void* context, int height, int width, int channels, int depth,
                                   const void* data);

/// Runs cv::imdecode with `flags`. `take` is not called if that fails. Returns false if memory ran
/// out.
__attribute__((visibility("default"))) bool SureloadOpenCvDecode(const void* bytes,
                                                                 std::size_t size, int flags,
                                                                 SureloadTakeImage take,
                                                                 void* context);
}
