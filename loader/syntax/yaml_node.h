#pragma once

#include <yaml-cpp/yaml.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sureload/spec.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {

/// A YAML value that knows its key path and line. Every accessor throws a SpecError that gives
/// both.
class Node {
 public:
  using Handler = std::pair<std::string_view, std::function<void(const Node&)>>;

  /// Parses a document. `origin` names its file, collects lines, and must outlive the nodes.
  static Node Parse(std::string_view text, Origin& origin);
  /// A value on its own, whose errors name it `key`.
  static Node ParseUnder(std::string_view key, std::string_view text, Origin& origin);

  [[noreturn]] void Fail(std::string_view cause) const;

  /// Counts values that this one expands to against the bound on the whole document.
  void Charge(std::uint64_t values) const;

  [[nodiscard]] bool is_list() const { return yaml_.IsSequence(); }
  [[nodiscard]] bool is_map() const { return yaml_.IsMap(); }
  [[nodiscard]] bool is_null() const { return yaml_.IsNull(); }

  /// A list's items; any other value is a list of one.
  [[nodiscard]] std::vector<Node> Items() const;
  /// A map's entries, with merge keys (`<<`) applied.
  [[nodiscard]] std::vector<std::pair<std::string, Node>> Entries() const;
  /// Hands each entry of a map to its key's handler. An unknown key is an error.
  void Read(const std::vector<Handler>& handlers) const;

  [[nodiscard]] std::string Text() const;
  [[nodiscard]] bool Bool() const;
  [[nodiscard]] double Number() const;
  [[nodiscard]] std::int64_t Integer() const;
  [[nodiscard]] int Int() const;
  /// `text`, which is this value or its key, as "3", "0..2" or "1..".
  [[nodiscard]] Span SpanOf(std::string_view text) const;
  /// A count of bytes, which may have a unit: 4096, 500MB, 2GiB.
  [[nodiscard]] std::uint64_t Size() const;

  template <typename Enum>
  [[nodiscard]] Enum Choice() const {
    const std::string text = Text();
    if (const auto value = FromName<Enum>(text)) return *value;
    Fail("unknown value \"" + text + "\"; " + Suggest(text, kNamesOf<Enum>));
  }

 private:
  struct Document;
  Node(const YAML::Node& yaml, std::string path, int line, int depth,
       std::shared_ptr<Document> document);

  YAML::Node yaml_;
  std::string path_;
  int line_;
  int depth_;
  std::shared_ptr<Document> document_;
};

}  // namespace sureload
