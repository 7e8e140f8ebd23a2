#pragma once

namespace sureload {

/// Changes with the library's code, and with the decoders that the build found. What only the same
/// code may use again goes by it. cmake/CodeVersion.cmake writes it.
const char* CodeVersion();

}  // namespace sureload
