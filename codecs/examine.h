#pragma once

#include <string_view>

#include "codecs/options.h"
#include "codecs/structure.h"

// Verdicts on files that some other library decodes. What we cannot read, it may, so neither
// `unsupported` nor `too_large` is ever given. `path` is used only for its ending. Thread-safe.

namespace sureload {

/// Finds the damage that such a library may pass over, with the least work: JPEG and PNG are
/// decoded, and other formats have their structure followed.
Examination Examine(const Array& file, std::string_view path);

/// What decoding all of it, as `check` does, adds to what Examine found: `quick`, with no fault.
Examination ExamineValues(const Array& file, std::string_view path, const Examination& quick);

/// For a file that a sample failed on. It decodes all that we can, and holds the name to its
/// promise.
Examination ExamineSuspect(const Array& file, std::string_view path);

}  // namespace sureload
