#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "codecs/options.h"

namespace sureload {

/// Decodes a file as `field` says, after undoing any compression. `path` is used only for its
/// ending. The result may share `file`'s buffer, so treat it as read-only. Thread-safe.
Result<Array> Decode(const Array& file, std::string_view path, const Field& field,
                     const Limits& limits);

/// Decodes all there is in a file that no spec describes. Gives nothing, and no fault, if neither
/// the content nor the name is of a known format, and no arrays if only its structure is known.
Result<std::optional<std::vector<Array>>> DecodeUnknown(const Array& file, std::string_view path,
                                                        const Limits& limits);

/// The bytes inside zstd or gzip, or `file` itself if it is neither.
Result<Array> Unwrap(const Array& file, const Limits& limits);

}  // namespace sureload
