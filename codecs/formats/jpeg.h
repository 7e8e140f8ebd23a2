#pragma once

#include <functional>

#include "codecs/image.h"
#include "codecs/options.h"

namespace sureload {

/// Decodes a whole JPEG. Fails with kTruncated or kCorrupt whenever pixels were lost, including
/// the cases that libjpeg only warns about; those faults carry the remains. Thread-safe.
Result<Array> DecodeJpeg(Bytes bytes, const ImageOptions& options);

/// The same verdict, with less work. `choose` is given the shape of the whole decoded image.
Result<ImagePart> DecodeJpegPart(Bytes bytes, const ImageOptions& options,
                                 const std::function<PartRequest(const Shape&)>& choose);

/// See ImageCodec. Only a sequential, Huffman-coded file with up to three components gets one.
std::string MakeJpegSeekTable(Bytes bytes, std::size_t room);

/// 1 for gray, 3 for colour, 4 for CMYK, and 0 if the header is damaged.
int CountJpegComponents(Bytes bytes);

}  // namespace sureload
