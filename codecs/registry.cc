#include "codecs/registry.h"

#include <algorithm>
#include <array>

#include "codecs/file_name.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::array kCodecs = {
#define SURELOAD_CODEC(codec) &(codec),
#include "codecs/registry.def"
#undef SURELOAD_CODEC
};

template <typename Predicate>
const FileCodec* FindCodec(Predicate fits) {
  const auto* found =
      std::ranges::find_if(kCodecs, [&](const FileCodec* codec) { return fits(*codec); });
  return found == kCodecs.end() ? nullptr : *found;
}

const FileCodec* DecoderNamedBy(std::string_view path) {
  const std::string ending = EndingOf(WithoutCompression(path));
  return FindCodec([&](const FileCodec& codec) {
    return codec.decode != nullptr && codec.format == Format::kAuto &&
           ListsWord(codec.endings, ending);
  });
}

}  // namespace

std::span<const FileCodec* const> AllCodecs() { return kCodecs; }

const FileCodec* Sniff(Bytes bytes) {
  return FindCodec(
      [&](const FileCodec& codec) { return codec.matches != nullptr && codec.matches(bytes); });
}

const FileCodec* CodecNamedBy(std::string_view path) {
  const std::string ending = EndingOf(path);
  return FindCodec([&](const FileCodec& codec) {
    return ListsWord(codec.endings, ending) || ListsWord(codec.other_endings, ending);
  });
}

const FileCodec* CodecOf(Format format) {
  if (format == Format::kAuto) return nullptr;
  return FindCodec([&](const FileCodec& codec) { return codec.format == format; });
}

bool IsImage(Bytes bytes) {
  const FileCodec* codec = Sniff(bytes);
  return codec != nullptr && codec->image;
}

bool NamesDecodableFile(std::string_view path) {
  const FileCodec* codec = DecoderNamedBy(path);
  return codec != nullptr && codec->matches != nullptr && !codec->loose;
}

const FileCodec* CodecByNameAlone(std::string_view path) {
  const FileCodec* codec = DecoderNamedBy(path);
  return codec != nullptr && codec->matches == nullptr ? codec : nullptr;
}

}  // namespace sureload
