#pragma once

#include "codecs/probe.h"

namespace sureload {

/// The content of the first box of that type in a row of them. `file` must be big-endian.
std::optional<ByteRange> FindBox(Probe& file, ByteRange within, std::string_view type);

/// Follows a row of boxes, each with its size, as MP4, HEIF and AVIF have.
bool ProbeMp4(Probe& file, bool named);

}  // namespace sureload
