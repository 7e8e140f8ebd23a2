#include "loader/syntax/yaml_node.h"

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "loader/syntax/mistake.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

// Aliases let a small file describe a huge or endless tree.
constexpr std::uint64_t kMostNodes = 1'000'000;
constexpr int kMostDepth = 32;

// After a stray comma at the top, yaml-cpp finds empty documents for ever.
void RequireFewDocuments(std::string_view text) {
  struct Listener : YAML::EventHandler {
    void OnDocumentStart(const YAML::Mark& mark) override { start = mark; }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  const std::string&) override {}
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                         YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                    YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}

    YAML::Mark start;
  } listener;
  constexpr int kMostDocuments = 100;
  std::istringstream stream{std::string(text)};
  YAML::Parser parser(stream);
  for (int count = 0; parser.HandleNextDocument(listener); ++count) {
    if (count == kMostDocuments)
      throw YAML::ParserException(listener.start,
                                  "there is a stray comma, or more than one document");
  }
}

// Those that are not empty, or else one that is. Throws YAML::Exception.
std::vector<YAML::Node> LoadDocuments(std::string_view text) {
  RequireFewDocuments(text);
  std::vector<YAML::Node> documents;
  for (const YAML::Node& document : YAML::LoadAll(std::string(text))) {
    if (!document.IsNull()) documents.push_back(document);
  }
  if (documents.empty()) documents.emplace_back();
  return documents;
}

std::optional<Span> ToSpan(std::string_view text) {
  const std::size_t dots = text.find("..");
  const std::string_view low = Trim(text.substr(0, dots));
  const std::string_view high = dots == std::string_view::npos ? low : Trim(text.substr(dots + 2));
  const auto min = low.empty() ? 0 : ParseInteger(low);
  const auto max = high.empty() ? Span{}.max : ParseInteger(high);
  if (!min || !max || *min > *max || (low.empty() && high.empty())) return std::nullopt;
  return Span{*min, *max};
}

}  // namespace

struct Node::Document {
  Origin* origin;
  std::uint64_t nodes = 0;
};

Node::Node(const YAML::Node& yaml, std::string path, int line, int depth,
           std::shared_ptr<Document> document)
    : yaml_(yaml),
      path_(std::move(path)),
      line_(line),
      depth_(depth),
      document_(std::move(document)) {
  document_->origin->lines.emplace(path_, line_);
  if (depth_ > kMostDepth) Fail("the spec nests, or its aliases expand, without end");
  Charge(1 + (path_.size() + (yaml_.IsScalar() ? yaml_.Scalar().size() : 0)) / 256);
}

void Node::Charge(std::uint64_t values) const {
  document_->nodes += values;
  if (document_->nodes > kMostNodes)
    Fail("the spec's aliases or spans expand to over a million values");
}

Node Node::Parse(std::string_view text, Origin& origin) {
  try {
    const std::vector<YAML::Node> documents = LoadDocuments(text);
    if (documents.size() > 1)
      FailAt(origin, "", "a spec is one YAML document, but this holds several");
    return {documents.front(), "", 1, 0, std::make_shared<Document>(Document{&origin})};
  } catch (const YAML::DeepRecursion& error) {
    throw SpecError(fmt::format("{}:{}: the spec nests too deeply",
                                origin.file.empty() ? "spec" : origin.file, error.mark.line + 1));
  } catch (const YAML::Exception& error) {
    const auto lines = Split(text, '\n');
    const std::string_view line =
        lines[std::clamp<std::int64_t>(error.mark.line, 0, std::ssize(lines) - 1)];
    std::string_view hint;
    if (line.find('{') != std::string_view::npos)
      hint = "; a pattern that starts with { needs quotes";
    if (line.find('\t') != std::string_view::npos) hint = "; indent with spaces, not tabs";
    if (line.find('\\') != std::string_view::npos)
      hint = "; write paths with /, or in single quotes";
    throw SpecError(fmt::format("{}:{}: not valid YAML: {}{}",
                                origin.file.empty() ? "spec" : origin.file, error.mark.line + 1,
                                error.msg, hint));
  }
}

Node Node::ParseUnder(std::string_view key, std::string_view text, Origin& origin) {
  const std::string path(key);
  std::string cause = "there is more than one";
  try {
    const std::vector<YAML::Node> documents = LoadDocuments(text);
    if (documents.size() == 1)
      return {documents.front(), path, 1, 0, std::make_shared<Document>(Document{&origin})};
  } catch (const YAML::DeepRecursion&) {
    cause = "it nests too deeply";
  } catch (const YAML::Exception& error) {
    cause = error.msg;
  }
  FailAt(origin, path, fmt::format("not valid YAML for one value: {:.200} ({})", text, cause));
}

void Node::Fail(std::string_view cause) const {
  document_->origin->lines[path_] = line_;
  FailAt(*document_->origin, path_, cause);
}

std::vector<Node> Node::Items() const {
  if (!is_list()) return {*this};
  std::vector<Node> items;
  for (const YAML::Node& item : yaml_) {
    items.push_back({item, fmt::format("{}[{}]", path_, items.size()),
                     item.IsNull() ? line_ : item.Mark().line + 1, depth_ + 1, document_});
  }
  return items;
}

std::vector<std::pair<std::string, Node>> Node::Entries() const {
  if (!is_map()) Fail("expected keys and values, as in {key: value}");
  std::vector<std::pair<std::string, Node>> entries;
  std::vector<Node> merged;
  std::set<std::string> seen;
  for (const auto& entry : yaml_) {
    const int line = entry.first.Mark().line + 1;
    const std::string key = Node(entry.first, path_, line, depth_, document_).Text();
    if (key == "<<") {
      for (const Node& base : Node(entry.second, path_, line, depth_ + 1, document_).Items())
        merged.push_back(base);
      continue;
    }
    const Node value(entry.second, path_.empty() ? key : fmt::format("{}.{}", path_, key), line,
                     depth_ + 1, document_);
    if (!seen.insert(key).second) value.Fail("this key is given twice");
    entries.emplace_back(key, value);
  }
  for (const Node& base : merged) {
    for (const auto& entry : base.Entries()) {
      if (seen.insert(entry.first).second) entries.push_back(entry);
    }
  }
  return entries;
}

void Node::Read(const std::vector<Handler>& handlers) const {
  for (const auto& [key, value] : Entries()) {
    const auto handler = std::ranges::find(handlers, key, &Handler::first);
    if (handler == handlers.end()) {
      std::vector<std::string_view> keys;
      for (const Handler& known : handlers) keys.push_back(known.first);
      value.Fail("unknown key; " + Suggest(key, keys));
    }
    handler->second(value);
  }
}

std::string Node::Text() const {
  if (is_map()) Fail("expected text; a pattern that starts with { needs quotes");
  if (is_list()) Fail("expected one value, not a list");
  if (!yaml_.IsScalar() || yaml_.Scalar().empty()) Fail("needs a value");
  return yaml_.Scalar();
}

bool Node::Bool() const {
  const std::string text = Lower(Text());
  if (text == "true" || text == "yes" || text == "on") return true;
  if (text == "false" || text == "no" || text == "off") return false;
  Fail(fmt::format("expected true or false, not \"{}\"", Text()));
}

double Node::Number() const {
  std::string text = Lower(Text());
  std::erase(text, '_');
  if (text.ends_with(".inf") || text == ".nan") std::erase(text, '.');
  if (const auto number = ParseNumber(text)) return *number;
  Fail(fmt::format("expected a number, not \"{}\"", Text()));
}

std::int64_t Node::Integer() const {
  if (const auto integer = ParseInteger(Text())) return *integer;
  const double number = Number();
  if (number != std::floor(number) || std::fabs(number) > 0x1p53)
    Fail(fmt::format("expected a whole number, not {}", Text()));
  return static_cast<std::int64_t>(number);
}

int Node::Int() const {
  const std::int64_t value = Integer();
  if (!std::in_range<int>(value)) Fail(fmt::format("{} is too large", value));
  return static_cast<int>(value);
}

Span Node::SpanOf(std::string_view text) const {
  if (const auto span = ToSpan(text)) return *span;
  Fail(fmt::format(R"(expected a whole number or a span such as "0..2" or "1..", not "{}")", text));
}

std::uint64_t Node::Size() const {
  const std::string text = Lower(Text());
  const std::size_t digits = std::min(text.find_first_of("kmgtb"), text.size());
  const auto number = ParseNumber(Trim(text.substr(0, digits)));
  std::string_view unit = std::string_view(text).substr(digits);
  if (unit.ends_with('b')) unit.remove_suffix(1);
  const double base = unit.ends_with('i') ? 1024 : 1000;
  if (unit.ends_with('i')) unit.remove_suffix(1);
  const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
  const double size = number && unit.size() <= 1 ? *number * std::pow(base, power) : 0;
  if (std::isnan(size) || size < 1 || size > 0x1p60) {
    Fail(fmt::format("expected a size such as 4096, 500MB or 2GiB, not \"{}\"", Text()));
  }
  return static_cast<std::uint64_t>(size);
}

}  // namespace sureload
