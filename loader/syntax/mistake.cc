#include "loader/syntax/mistake.h"

#include <fmt/core.h>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {

namespace {

std::string Locate(const Origin& origin, const std::string& key, std::string_view cause) {
  std::string parent = key;
  while (!parent.empty() && !origin.lines.contains(parent)) {
    const std::size_t end = parent.find_last_of(".[");
    parent.resize(end == std::string::npos ? 0 : end);
  }
  const auto line = origin.lines.find(parent);
  const std::string place =
      origin.file.empty()
          ? ""
          : fmt::format("{}:{}: ", origin.file, line == origin.lines.end() ? 1 : line->second);
  // A zero byte, as from "\0" in a key, would end the message there.
  const std::string message = fmt::format("{}{}{}{}", place, key, key.empty() ? "" : ": ", cause);
  return message.find('\0') == std::string::npos ? message : Printable(message);
}

}  // namespace

void FailAt(const Origin& origin, const std::string& key, std::string_view cause) {
  throw SpecError(Locate(origin, key, cause));
}

std::string Describe(const Origin& origin, std::span<const Refusal> refusals) {
  std::string lines;
  for (const auto& [key, cause] : refusals)
    lines += (lines.empty() ? "" : "\n") + Locate(origin, key, cause);
  return lines;
}

void Refuse(const Origin& origin, std::span<const Refusal> refusals) {
  if (!refusals.empty()) throw SpecError(Printable(Describe(origin, refusals)));
}

void Scope::Require(bool holds, std::string_view key, std::string_view cause) const {
  if (!holds)
    FailAt(origin, prefix + (prefix.empty() || key.empty() ? "" : ".") + std::string(key), cause);
}

void ValidateEachField(const Spec& spec,
                       const std::function<void(const Field&, const Scope&)>& validate) {
  std::string lines;
  for (const Field& field : spec.fields) {
    try {
      validate(field, {spec.origin, "fields." + field.name});
    } catch (const SpecError& mistake) {
      lines += fmt::format("{}{}", lines.empty() ? "" : "\n", mistake.what());
    }
  }
  if (!lines.empty()) throw SpecError(lines);
}

}  // namespace sureload
