#include "codecs/libraries/tiff_handle.h"

#include <array>
#include <cstring>
#include <limits>

#include "values/text.h"

namespace sureload {

template <bool kError>
int TiffHandle::Hear(TIFF* /*tiff*/, void* self, const char* module, const char* format,
                     va_list values) {
  std::array<char, 300> buffer{};
  std::vsnprintf(buffer.data(), buffer.size(), format, values);
  const std::string_view text = buffer.data();
  const std::string_view from = module != nullptr ? module : "";
  const bool loses_pixels = from.starts_with("Fax") || from == "PackBitsDecode" ||
                            text.starts_with("Corrupt JPEG") || text.starts_with("Premature end") ||
                            text.starts_with("Improper JPEG strip");
  std::string& complaint = static_cast<TiffHandle*>(self)->complaint_;
  if ((kError || loses_pixels) && complaint.empty()) complaint = text;
  return 1;
}

TiffHandle::TiffHandle(Bytes file, const Limits& limits) : cursor_{file} {
  // Its own tables need this much, whatever the limit is.
  constexpr std::uint64_t kLeastAllowed = 16 << 20;
  TIFFOpenOptions* options = lib.TIFFOpenOptionsAlloc();
  if (options == nullptr) throw std::bad_alloc();
  lib.TIFFOpenOptionsSetErrorHandlerExtR(options, Hear<true>, this);
  lib.TIFFOpenOptionsSetWarningHandlerExtR(options, Hear<false>, this);
  lib.TIFFOpenOptionsSetMaxSingleMemAlloc(
      options, std::clamp<std::uint64_t>(limits.decoded_bytes, kLeastAllowed,
                                         std::numeric_limits<tmsize_t>::max()));
  const auto read = [](void* cursor, void* to, tmsize_t size) -> tmsize_t {
    return static_cast<ByteCursor*>(cursor)->Read(to, size);
  };
  const auto write = [](void*, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto seek = [](void* cursor, toff_t offset, int whence) -> toff_t {
    return static_cast<ByteCursor*>(cursor)->Seek(offset, whence);
  };
  const auto size = [](void* cursor) -> toff_t {
    return static_cast<ByteCursor*>(cursor)->bytes.size();
  };
  const auto map = [](void* cursor, void** start, toff_t* length) {
    const Bytes bytes = static_cast<ByteCursor*>(cursor)->bytes;
    *start = const_cast<std::byte*>(bytes.data());
    *length = bytes.size();
    return 1;
  };
  // "c" keeps it from chopping one strip into many.
  tiff_ = lib.TIFFClientOpenExt(
      "TIFF", "rc", &cursor_, read, write, seek, [](void*) { return 0; }, size, map,
      [](void*, void*, toff_t) {}, options);
  lib.TIFFOpenOptionsFree(options);
}

TiffHandle::~TiffHandle() {
  if (tiff_ != nullptr) lib.TIFFClose(tiff_);
}

std::string_view TiffHandle::TextTag(std::uint32_t tag) const {
  const TIFFField* field = lib.TIFFFindField(tiff_, tag, TIFF_ASCII);
  if (field == nullptr) return {};
  const char* text = nullptr;
  std::uint32_t most = std::numeric_limits<std::uint32_t>::max();
  // A tag that this version does not know comes with its length.
  lib.TIFFFieldPassCount(field) != 0 ? lib.TIFFGetField(tiff_, tag, &most, &text)
                                     : lib.TIFFGetField(tiff_, tag, &text);
  return text == nullptr ? "" : std::string_view(text, strnlen(text, most));
}

Fault TiffHandle::Complaint() const {
  const auto says = [lower = Lower(complaint_)](std::string_view words) {
    return lower.find(words) != std::string::npos;
  };
  if (says("user limit") || says("beyond the"))
    return {Reason::kTooLarge,
            "TIFF needs more memory than limits.decoded_bytes allows: " + complaint_};
  if (says("not supported") || says("cannot handle different") || says("can not handle") ||
      says("not configured") || says("not implemented") || says("precision") ||
      says("must be 1 for") || says("unsupported jpeg"))
    return {Reason::kUnsupported, "TIFF is of a kind that libtiff does not decode: " + complaint_};
  return {Reason::kCorrupt, "TIFF is damaged" + (complaint_.empty() ? "" : ": " + complaint_)};
}

}  // namespace sureload
