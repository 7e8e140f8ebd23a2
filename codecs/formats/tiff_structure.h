#pragma once

#include "codecs/options.h"
#include "codecs/probe.h"

namespace sureload {

bool IsTiff(Bytes start);

/// Each page has a directory, which lists the places and sizes of its strips or tiles.
bool ProbeTiff(Probe& file, bool named);

}  // namespace sureload
