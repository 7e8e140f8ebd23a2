#include "values/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace sureload {
namespace {

template <typename T>
std::optional<T> Parse(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// The length of the character that starts `text`, or 0 if it is not valid UTF-8.
std::size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = (code << 6) | (text[i] & 0x3f);
  }
  constexpr std::array<std::uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code < kSmallest.at(length) || code > 0x10ffff || surrogate ? 0 : length;
}

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t swapped = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({swapped, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(2);
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(2);
    } else {
      return text;
    }
  }
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string_view TakeWord(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  const auto* const start = std::ranges::find_if_not(text, is_space);
  const auto* const end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::string_view word; !(word = TakeWord(text)).empty();) words.push_back(word);
  return words;
}

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  return Parse<std::int64_t>(text);
}
std::optional<double> ParseNumber(std::string_view text) { return Parse<double>(text); }

std::optional<long double> ParseExactly(std::string_view text) {
  if (const auto integer = ParseInteger(text); integer && *integer != 0) return *integer;
  if (const auto large = Parse<std::uint64_t>(text)) return *large;
  return ParseNumber(text);
}

std::optional<std::string> JoinThousands(std::string_view text) {
  constexpr std::array<std::string_view, 6> kMarks = {" ",      "\u00a0", "\u2009",
                                                      "\u202f", "'",      "\u2019"};
  const auto take = [&](std::size_t count) {
    return std::exchange(text, text.substr(count)).substr(0, count);
  };
  const auto take_digits = [&] {
    return take(std::min(text.find_first_not_of("0123456789"), text.size()));
  };
  std::string joined(take(text.starts_with('-') || text.starts_with('+') ? 1 : 0));
  const std::string_view first = take_digits();
  const auto* mark =
      std::ranges::find_if(kMarks, [&](auto each) { return text.starts_with(each); });
  if (first.empty() || first.size() > 3 || first[0] == '0' || mark == kMarks.end())
    return std::nullopt;
  for (joined += first; text.starts_with(*mark);) {
    take(mark->size());
    const std::string_view group = take_digits();
    if (group.size() != 3) return std::nullopt;
    joined += group;
  }
  const bool ends =
      text.empty() || ((text[0] == '.' || text[0] == ',') && AllDigits(text.substr(1)));
  return ends ? std::optional(joined += text) : std::nullopt;
}

std::size_t ValidUtf8Length(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const std::size_t length = CharacterLength(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const std::size_t length = CharacterLength(text);
    const bool control =
        (lead < 0x20 && lead != '\n') || lead == 0x7f ||
        (length == 2 && lead == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0);
    if (length == 0 || control) {
      out += fmt::format("\\x{:02x}", lead);
      text.remove_prefix(1);
    } else {
      out += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return out;
}

std::string PrintableLine(std::string_view text) {
  return fmt::format("{}", fmt::join(Split(Printable(text), '\n'), "\\x0a"));
}

std::string Suggest(std::string_view word, std::span<const std::string_view> choices) {
  if (choices.empty()) return "there are none";
  const std::string lower = Lower(word.substr(0, 200));
  const auto distance = [&](std::string_view choice) { return EditDistance(lower, Lower(choice)); };
  const std::string_view nearest = *std::ranges::min_element(choices, {}, distance);
  if (distance(nearest) <= std::min(nearest.size() / 2, 2 + nearest.size() / 6)) {
    return fmt::format("did you mean \"{}\"?", nearest);
  }
  const auto shown = choices.first(std::min<std::size_t>(choices.size(), 40));
  return fmt::format("the choices are {}{}", fmt::join(shown, ", "),
                     shown.size() < choices.size() ? ", ..." : "");
}

std::string ByteCount(std::uint64_t bytes) {
  if (bytes < 1024) return Count(static_cast<std::int64_t>(bytes), "byte");
  constexpr std::string_view kUnits = "KMGTPE";
  const auto unit = static_cast<int>(std::bit_width(bytes) - 1) / 10;
  return fmt::format("{:.1f} {}iB", std::ldexp(bytes, -10 * unit), kUnits[unit - 1]);
}

std::string Count(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Count(std::int64_t count, std::string_view noun) {
  const std::string_view plural =
      (noun.ends_with("ch") && noun != "epoch") || noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", Count(count), noun, count == 1 ? "" : plural);
}

bool ListsWord(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

bool AllDigits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace sureload
