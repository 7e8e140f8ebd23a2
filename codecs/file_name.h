#pragma once

#include <string>
#include <string_view>

// What a file's name says, whatever the codecs are.

namespace sureload {

/// What follows the last dot of the file's own name, in lower case.
std::string EndingOf(std::string_view path);
bool NamesCompressedFile(std::string_view path);
/// The path less any .gz or .zst.
std::string_view WithoutCompression(std::string_view path);
/// Raw values, which can begin with any format's signature.
bool NamesRawFile(std::string_view path);

}  // namespace sureload
