#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Reading what people write, and writing what they read.

namespace sureload {

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string_view Trim(std::string_view text);
/// ASCII letters only.
std::string Lower(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
/// What stands between runs of white space.
std::vector<std::string_view> Words(std::string_view text);
/// Takes the first of those off `text`, and leaves the space after it. Empty if there is none.
std::string_view TakeWord(std::string_view& text);
/// Whether `word` is one of `words`, which have spaces between them.
bool ListsWord(std::string_view words, std::string_view word);
/// True for empty text.
bool AllDigits(std::string_view text);
/// Whether each byte is 0. True for no bytes.
inline bool AllZeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

/// The whole of `text` as a number, whatever the locale.
std::optional<std::int64_t> ParseInteger(std::string_view text);
std::optional<double> ParseNumber(std::string_view text);
/// The same, with integers of 64 bits kept exact.
std::optional<long double> ParseExactly(std::string_view text);

/// "1 200,5" as "1200,5". Nothing unless the text begins with digits in groups of three, and a kind
/// of space or an apostrophe stands between those.
std::optional<std::string> JoinThousands(std::string_view text);

/// The length of the longest prefix that is valid UTF-8.
std::size_t ValidUtf8Length(std::string_view text);
/// Safe for a terminal: control characters, but for newlines, and stray bytes become \xNN.
std::string Printable(std::string_view text);
/// The same with newlines escaped too, so that a name cannot pass for a line of ours.
std::string PrintableLine(std::string_view text);

/// `did you mean "color"?` if a choice is close to `word`; otherwise the list of choices.
std::string Suggest(std::string_view word, std::span<const std::string_view> choices);
/// As in "1.5 MiB".
std::string ByteCount(std::uint64_t bytes);
/// As in "1,200".
std::string Count(std::int64_t count);
/// As in "1 file" and "1,200 files".
std::string Count(std::int64_t count, std::string_view noun);

}  // namespace sureload
