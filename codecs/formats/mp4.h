#pragma once

#include "codecs/probe.h"

namespace sureload {

/// Follows a row of boxes, each with its size, as MP4, HEIF and AVIF have.
bool ProbeMp4(Probe& file, bool named);

}  // namespace sureload
