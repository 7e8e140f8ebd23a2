#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sureload {

/// The bytes as UTF-8. Nothing if iconv knows no such encoding, or they are not valid in it.
std::optional<std::string> Recode(std::string_view bytes, const std::string& encoding);

/// Drops a byte-order mark, and turns UTF-16 into UTF-8. Nothing if the UTF-16 is broken.
std::optional<std::string> ToUtf8(std::string_view bytes);

enum class UnicodeForm : bool { kComposed, kDecomposed };

/// NFC or NFD. Text that is not UTF-8 stays as it is.
std::string InForm(std::string_view text, UnicodeForm form);

/// The same for all texts that differ only in case or in Unicode form.
std::string Folded(std::string_view text);

}  // namespace sureload
