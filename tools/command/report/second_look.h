#pragma once

#include <string>

#include "tools/command/report/summary.h"

namespace sureload {

/// Reads the files again that the log holds to be damaged, the most rejected first, and leaves in
/// `summary` what they are like now. Unless it is `thorough`, it reads no more than takes a moment.
/// Returns a sentence on those that it did not look at, or "".
std::string LookAgain(Summary& summary, bool thorough);

}  // namespace sureload
