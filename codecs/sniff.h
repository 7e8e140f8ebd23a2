#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "codecs/options.h"

// Tells what a file is from its content.

namespace sureload {

enum class Kind : std::uint8_t {
  kUnknown,
  kJpeg,
  kPng,
  kWebp,
  kTiff,
  kBmp,
  kPnm,
  kNpy,
  kZip,
  kZstd,
  kGzip,
};

Kind Sniff(Bytes bytes);
std::string_view Name(Kind kind);
inline bool IsImage(Kind kind) { return kind >= Kind::kJpeg && kind <= Kind::kPnm; }
inline bool IsCompressed(Kind kind) { return kind == Kind::kZstd || kind == Kind::kGzip; }

/// Whether the name, less any .gz or .zst, promises an image, npy or npz file.
bool NamesDecodableFile(std::string_view path);
bool NamesCompressedFile(std::string_view path);
/// Raw values, which can begin with any format's signature.
bool NamesRawFile(std::string_view path);
/// What follows the last dot of the file's own name, in lower case.
std::string EndingOf(std::string_view path);
/// The path less any .gz or .zst.
std::string_view WithoutCompression(std::string_view path);
/// WebDataset's .cls, perhaps compressed: digits, which no signature could tell from text.
bool NamesClassLabel(std::string_view path);

/// A fault if the bytes are a Git LFS pointer, which stands where the data should be.
std::optional<Fault> FindPointer(Bytes bytes);
bool IsHtmlPage(std::string_view text);
/// As FindPointer, or if they are an HTML or XML page, as a failed download leaves.
std::optional<Fault> FindPlaceholder(Bytes bytes);
/// Says what the bytes are, given that they are not `wanted`, such as "an image".
Fault DescribeWrongFile(Bytes bytes, std::string_view wanted);

}  // namespace sureload
