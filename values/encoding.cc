#include "values/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace sureload {

std::optional<std::string> Recode(std::string_view bytes, const std::string& encoding) {
  // Suffixes such as //IGNORE would drop text.
  if (encoding.find('/') != std::string::npos) return std::nullopt;
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  std::array<char, 4096> block;
  char* from = const_cast<char*>(bytes.data());
  std::size_t left = bytes.size();
  // The last round gives up a letter that was held back for an accent to follow.
  for (bool last = false; !last;) {
    last = left == 0;
    char* to = block.data();
    std::size_t room = block.size();
    if (iconv(opened, last ? nullptr : &from, &left, &to, &room) == SIZE_MAX && errno != E2BIG)
      return std::nullopt;
    text.append(block.data(), to);
  }
  return text;
}

std::optional<std::string> ToUtf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return Recode(bytes, "UTF-16");
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  return std::string(bytes);
}

std::string InForm(std::string_view text, UnicodeForm form) {
  const std::string given(text);
  const auto normalize = form == UnicodeForm::kComposed ? utf8proc_NFC : utf8proc_NFD;
  const std::unique_ptr<void, void (*)(void*)> normal(
      normalize(reinterpret_cast<const std::uint8_t*>(given.c_str())), std::free);
  return normal ? static_cast<const char*>(normal.get()) : given;
}

std::string Folded(std::string_view text) {
  const std::string given(text);
  const std::unique_ptr<void, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const std::uint8_t*>(given.c_str())), std::free);
  return folded ? static_cast<const char*>(folded.get()) : given;
}

}  // namespace sureload
