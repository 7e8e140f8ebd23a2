#pragma once

namespace sureload {

/// Changes with the code that decodes, checks and transforms, and with the libraries that the build
/// found for it. cmake/DecoderVersion.cmake writes it.
const char* DecoderVersion();

}  // namespace sureload
