#include "loader/log/secrets.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "loader/log/json_line.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\r\n";

// Where the word's first URL goes on after its scheme. Tidying a path leaves only one slash there.
std::size_t FindAuthority(std::string_view word) {
  const std::size_t colon = word.find(":/");
  if (colon == kNowhere || colon < 2 ||
      std::isalnum(static_cast<unsigned char>(word[colon - 1])) == 0)
    return kNowhere;
  return word.find_first_not_of('/', colon + 1);
}

// The "@" that ends a login at the start of `rest`.
std::size_t FindLoginEnd(std::string_view rest) {
  const std::string_view host = rest.substr(0, rest.find_first_of("/?#"));
  if (const std::size_t at = host.rfind('@'); at != kNowhere) return at;
  // What follows a colon and is no port is a password, which holds a slash as S3's keys may.
  const std::size_t colon = host.rfind(':');
  const bool password =
      colon != kNowhere && !host.starts_with('[') &&
      (host.size() == colon + 1 || host.find_first_not_of("0123456789", colon + 1) != kNowhere);
  return password ? rest.find('@') : kNowhere;
}

bool StartsWithKey(std::string_view text) {
  const auto end = std::ranges::find_if_not(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '%';
  });
  return end != text.begin() && end != text.end() && *end == '=';
}

std::string WordWithoutSecrets(std::string_view word) {
  std::string kept;
  bool url = false;
  while (true) {
    const std::size_t authority = FindAuthority(word);
    if (authority == kNowhere || word.find('?') < authority) break;
    url = true;
    kept += word.substr(0, authority);
    word.remove_prefix(authority);
    if (const std::size_t at = FindLoginEnd(word); at != kNowhere) {
      kept += "***";
      word.remove_prefix(at);
    }
  }
  // The quotes and the punctuation of the sentence around it.
  const std::size_t end = word.find_last_not_of("'\"`)]}>,.;:") + 1;
  for (std::size_t at = 0; at + 1 < end; ++at) {
    const bool keyed =
        (word[at] == '?' || (url && word[at] == '#')) && StartsWithKey(word.substr(at + 1));
    if (keyed || (url && word[at] == '?'))
      return kept.append(word.substr(0, at + 1)).append("***").append(word.substr(end));
  }
  return kept.append(word);
}

bool MayHoldSecrets(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c == '?' || c == '@' || c == '#'; });
}

// Returns whether it took any out.
bool TakeSecretsOut(nlohmann::ordered_json& json, bool is_message) {
  if (auto* text = json.get_ptr<std::string*>()) {
    std::string clean = is_message ? TextWithoutSecrets(*text) : NameWithoutSecrets(*text);
    return std::exchange(*text, clean) != clean;
  }
  if (!json.is_structured()) return false;
  bool any = false;
  bool in_path = false;
  for (const auto& [key, value] : json.items()) {
    const bool taken = TakeSecretsOut(value, ListsWord("message traceback expected found", key));
    any |= taken;
    in_path |= taken && key == "path";
  }
  if (in_path) json.erase("path_hex");
  return any;
}

}  // namespace

std::string NameWithoutSecrets(std::string name) {
  return FindAuthority(name) == kNowhere ? name : TextWithoutSecrets(std::move(name));
}

std::string TextWithoutSecrets(std::string text) {
  if (!MayHoldSecrets(text)) return text;
  std::string clean;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of(kBlanks), rest.size());
    clean += WordWithoutSecrets(rest.substr(0, end));
    clean += rest.substr(end, 1);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return clean;
}

std::string RecordWithoutSecrets(std::string line) {
  if (!MayHoldSecrets(line)) return line;
  auto record = nlohmann::ordered_json::parse(line, nullptr, false);
  return TakeSecretsOut(record, false) ? JsonLine(record) : line;
}

}  // namespace sureload
