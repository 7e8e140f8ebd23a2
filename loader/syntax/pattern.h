#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sureload {

/// Text with placeholders, such as "{route}/rgb/{frame}.jpg". `{name}` matches within one path
/// component and `{name**}` across several; `{{` and `}}` are literal braces.
class Pattern {
 public:
  /// Throws std::invalid_argument with the cause.
  explicit Pattern(std::string_view text);

  /// `text` as a pattern that stands for itself.
  static std::string Literal(std::string_view text);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// The distinct placeholders, in order of first use. Values are always given in this order.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// How many characters stand outside the placeholders.
  [[nodiscard]] std::size_t literal_size() const;
  /// Whether the pattern is one placeholder and nothing else.
  [[nodiscard]] bool bare() const { return parts_.size() == 1 && parts_[0].name >= 0; }

  /// With `as_pattern`, the values are patterns and so is the result.
  [[nodiscard]] std::string Expand(std::span<const std::string_view> values,
                                   bool as_pattern = false) const;
  /// On a match, `values` point into `path`. Earlier placeholders take as much as they can. The
  /// extension matches in either case. Throws SpecError if the ways to split `path` are too many.
  bool Match(std::string_view path, std::vector<std::string_view>& values) const;

  /// The folder that the pattern's literal start names, without a trailing slash unless it is "/".
  [[nodiscard]] std::string Folder() const;
  /// Whether files below `folder`, which ends with a slash, could match.
  [[nodiscard]] bool MayMatchBelow(std::string_view folder) const;

 private:
  struct Part {
    std::string literal;
    int name = -1;
    bool deep = false;
  };

  void AddPlaceholder(std::string_view name);
  bool MatchFrom(std::size_t part, std::string_view rest, bool prefix,
                 std::vector<std::string_view>& values, int& steps) const;

  std::string text_;
  std::vector<Part> parts_;
  std::vector<std::string> names_;
};

}  // namespace sureload
