#pragma once

#include <span>
#include <string_view>

#include "codecs/codec.h"

// Finds the codec for a file. Each search gives null if there is none.

namespace sureload {

#define SURELOAD_CODEC(codec) extern const FileCodec codec;
#include "codecs/registry.def"
#undef SURELOAD_CODEC

std::span<const FileCodec* const> AllCodecs();

/// By the signature that the bytes begin with.
const FileCodec* Sniff(Bytes bytes);
/// By the path's ending.
const FileCodec* CodecNamedBy(std::string_view path);
/// By a field's `format`. Null for kAuto.
const FileCodec* CodecOf(Format format);

bool IsImage(Bytes bytes);
/// Whether the name, less any .gz or .zst, promises a file that is decoded by its signature.
bool NamesDecodableFile(std::string_view path);
/// By the ending, less any .gz or .zst, of a format that has no signature.
const FileCodec* CodecByNameAlone(std::string_view path);

}  // namespace sureload
