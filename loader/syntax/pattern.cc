#include "loader/syntax/pattern.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// Matching backtracks and recurses, so both need a bound.
constexpr int kMostSteps = 1'000'000;
constexpr std::size_t kMostParts = 128;

bool EqualButForExtensionCase(std::string_view literal, std::string_view text) {
  if (literal == text) return true;
  const std::size_t dot = literal.rfind('.');
  if (literal.size() != text.size() || dot == std::string_view::npos ||
      literal.find('/', dot) != std::string_view::npos) {
    return false;
  }
  return literal.substr(0, dot) == text.substr(0, dot) &&
         Lower(literal.substr(dot)) == Lower(text.substr(dot));
}

}  // namespace

Pattern::Pattern(std::string_view text) : text_(text) {
  while (!text.empty()) {
    const bool escaped = text.starts_with("{{") || text.starts_with("}}");
    if (text[0] == '{' && !escaped) {
      const std::size_t end = text.find_first_of("{}", 1);
      if (end == std::string_view::npos || text[end] == '{') {
        throw std::invalid_argument(fmt::format("\"{}\" has a {{ that is never closed", text_));
      }
      AddPlaceholder(text.substr(1, end - 1));
      text.remove_prefix(end + 1);
      continue;
    }
    if (text[0] == '}' && !escaped)
      throw std::invalid_argument(fmt::format("\"{}\" has a }} that was never opened", text_));
    if (parts_.empty() || parts_.back().name >= 0) parts_.emplace_back();
    parts_.back().literal += text[0];
    text.remove_prefix(escaped ? 2 : 1);
  }
}

void Pattern::AddPlaceholder(std::string_view name) {
  const bool deep = name.ends_with("**");
  name = Trim(name.substr(0, name.size() - (deep ? 2 : 0)));
  if (name.empty() || name.find_first_of("*/:") != std::string_view::npos) {
    throw std::invalid_argument(
        fmt::format("\"{}\" has a bad placeholder; write {{name}} or {{name**}}", text_));
  }
  if (parts_.size() >= kMostParts)
    throw std::invalid_argument("the pattern has too many placeholders");
  const auto index = std::ranges::find(names_, name) - names_.begin();
  if (index == std::ssize(names_)) names_.emplace_back(name);
  parts_.push_back({{}, static_cast<int>(index), deep});
}

std::string Pattern::Expand(std::span<const std::string_view> values, bool as_pattern) const {
  std::string text;
  for (const Part& part : parts_) {
    if (part.name < 0 && as_pattern) {
      text += Literal(part.literal);
    } else {
      text += part.name < 0 ? std::string_view(part.literal) : values[part.name];
    }
  }
  return text;
}

bool Pattern::Match(std::string_view path, std::vector<std::string_view>& values) const {
  values.assign(names_.size(), {});
  int steps = 0;
  return MatchFrom(0, path, false, values, steps);
}

bool Pattern::MayMatchBelow(std::string_view folder) const {
  std::vector<std::string_view> values(names_.size());
  int steps = 0;
  return MatchFrom(0, folder, true, values, steps);
}

bool Pattern::MatchFrom(std::size_t part, std::string_view rest, bool prefix,
                        std::vector<std::string_view>& values, int& steps) const {
  if (++steps > kMostSteps)
    throw SpecError(fmt::format(
        "\"{}\" can split a name in too many ways; put text between its placeholders, or use fewer",
        text_));
  if (part == parts_.size()) return rest.empty() && !prefix;
  const Part& current = parts_[part];
  if (prefix && (rest.empty() || current.deep)) return true;
  const std::string_view known =
      current.name < 0 ? std::string_view(current.literal) : values[current.name];
  if (!known.empty()) {
    if (prefix && known.size() > rest.size()) return known.starts_with(rest);
    if (!prefix && current.name < 0 && part + 1 == parts_.size())
      return EqualButForExtensionCase(known, rest);
    return rest.starts_with(known) &&
           MatchFrom(part + 1, rest.substr(known.size()), prefix, values, steps);
  }
  for (std::size_t size = std::min(rest.size(), current.deep ? rest.size() : rest.find('/'));
       size > 0; --size) {
    values[current.name] = rest.substr(0, size);
    if (MatchFrom(part + 1, rest.substr(size), prefix, values, steps)) return true;
  }
  values[current.name] = {};
  return false;
}

std::string Pattern::Literal(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

std::size_t Pattern::literal_size() const {
  std::size_t size = 0;
  for (const Part& part : parts_) size += part.literal.size();
  return size;
}

std::string Pattern::Folder() const {
  if (parts_.empty()) return {};
  const std::size_t slash = parts_[0].literal.rfind('/');
  return slash == std::string::npos ? ""
                                    : parts_[0].literal.substr(0, std::max<std::size_t>(slash, 1));
}

}  // namespace sureload
