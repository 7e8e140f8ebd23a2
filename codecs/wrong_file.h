#pragma once

#include <optional>
#include <string_view>

#include "codecs/options.h"

// Says what stands where data should be.

namespace sureload {

/// A fault if the bytes are a Git LFS pointer.
std::optional<Fault> FindPointer(Bytes bytes);
bool IsHtmlPage(std::string_view text);
/// As FindPointer, or if they are an HTML or XML page, as a failed download leaves.
std::optional<Fault> FindPlaceholder(Bytes bytes);
/// Says what the bytes are, given that they are not `wanted`, such as "an image".
Fault DescribeWrongFile(Bytes bytes, std::string_view wanted);
/// A `suspect` fault, whose message goes on to say how to overrule it.
Fault Doubt(std::string_view message, std::optional<Array> remains = {});
/// For a file with more bytes than its header accounts for. `remains` is what it does describe.
Fault GoesOn(std::string_view format, std::uint64_t extra, const Array& remains);
/// For numbers in text, where nothing after the last shows that it is whole.
Fault MayEndInsideNumber(std::string_view format);
/// For a file with fewer bytes than its header promises.
Fault EndsEarly(std::string_view format, std::uint64_t size, std::uint64_t promised);

}  // namespace sureload
