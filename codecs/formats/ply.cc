#include <algorithm>
#include <map>
#include <vector>

#include "codecs/registry.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kLongestHeader = 1 << 16;
// Lists and text have to be walked, which is not worth it in a larger file.
constexpr std::uint64_t kLargestWalked = 256 << 20;

struct Property {
  int size = 0;
  /// The size of its count, if it is a list.
  int count_size = 0;
};

struct Element {
  std::uint64_t rows = 0;
  std::vector<Property> properties;
};

int SizeOfType(std::string_view type) {
  static const std::map<std::string_view, int> sizes = {
      {"char", 1},   {"int8", 1},  {"short", 2},  {"int16", 2},   {"int", 4},
      {"int32", 4},  {"int64", 8}, {"float", 4},  {"float32", 4}, {"float64", 8},
      {"double", 8}, {"half", 2},  {"float16", 2}};
  const auto found = sizes.find(type.substr(type.starts_with('u') ? 1 : 0));
  return found == sizes.end() ? 0 : found->second;
}

// Nothing if it holds what we do not know.
std::optional<std::vector<Element>> ParseElements(std::string_view header) {
  std::vector<Element> elements;
  for (const std::string_view line : Split(header, '\n')) {
    std::vector<std::string_view> words = Split(Trim(line), ' ');
    std::erase(words, "");
    if (words.size() < 3) continue;
    if (words[0] == "element") {
      const auto rows = ParseInteger(words[2]);
      if (!rows || *rows < 0) return std::nullopt;
      elements.push_back({static_cast<std::uint64_t>(*rows)});
    } else if (words[0] == "property") {
      const bool list = words[1] == "list" && words.size() > 3;
      const Property property{SizeOfType(words[list ? 3 : 1]), list ? SizeOfType(words[2]) : 0};
      if (elements.empty() || property.size == 0 || (list && property.count_size == 0))
        return std::nullopt;
      elements.back().properties.push_back(property);
    }
  }
  return elements;
}

void WalkBinary(Probe& file, std::uint64_t at, const std::vector<Element>& elements) {
  for (const auto& [rows, properties] : elements) {
    std::uint64_t least_row = 0;
    for (const Property& each : properties)
      least_row += each.count_size > 0 ? each.count_size : each.size;
    const std::uint64_t least = SaturatedProduct(rows, least_row);
    if (!file.Require(at, least)) return;
    const bool lists = std::ranges::any_of(properties, &Property::count_size);
    if (!lists || file.size() > kLargestWalked) {
      at += least;
      continue;
    }
    for (std::uint64_t row = 0; row < rows && file.whole(); ++row) {
      for (const auto& [size, count_size] : properties) {
        const std::uint64_t count = count_size > 0 ? file.Number(at, count_size) : 1;
        at = SaturatedSum(at, SaturatedSum(count_size, SaturatedProduct(count, size)));
      }
      file.Require(at, 0);
    }
  }
}

// A cut within the very last number cannot be told.
void WalkText(Probe& file, std::uint64_t at, const std::vector<Element>& elements) {
  if (file.size() > kLargestWalked) return;
  const auto next_word = [&]() -> std::string_view {
    for (std::string_view ahead; !(ahead = file.Peek(at, 256)).empty();) {
      const std::size_t start = std::min(ahead.find_first_not_of(" \t\r\n"), ahead.size());
      at += start;
      if (start > 0) continue;
      ahead = ahead.substr(0, ahead.find_first_of(" \t\r\n"));
      at += ahead.size();
      return ahead;
    }
    file.Lacks("its last row does");
    return {};
  };
  for (const auto& [rows, properties] : elements) {
    for (std::uint64_t row = 0; row < rows && !properties.empty() && file.whole(); ++row) {
      for (const Property& property : properties) {
        const std::string_view word = next_word();
        std::int64_t more = property.count_size > 0 ? ParseInteger(word).value_or(0) : 0;
        for (; more > 0 && file.whole(); --more) next_word();
      }
    }
  }
}

bool ProbePly(Probe& file, bool named) {
  if (!file.Holds(0, "ply\n") && !file.Holds(0, "ply\r")) return false;
  const std::string head(file.Peek(0, kLongestHeader));
  const std::size_t format = head.find("\nformat ");
  if (!named && format == std::string::npos) return false;
  const std::size_t end = head.find('\n', SaturatedSum(head.find("\nend_header"), 1));
  if (end == std::string::npos) {
    if (head.size() == file.size() && head.find('\n') != std::string::npos)
      file.Lacks("its header does");
    return true;
  }
  const auto elements = ParseElements(std::string_view(head).substr(0, end));
  if (!elements || format > end) return true;
  file.set_big_endian(file.Holds(format, "\nformat binary_big"));
  (file.Holds(format, "\nformat ascii") ? WalkText : WalkBinary)(file, end + 1, *elements);
  return true;
}

}  // namespace

constexpr FileCodec kPlyCodec = {.name = "PLY", .endings = "ply", .probe = ProbePly};

}  // namespace sureload
