#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <chrono>
#include <ctime>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/log/secrets.h"
#include "sureload/record.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

void AddFinding(const Finding& finding, Json& json) {
  const auto add = [&](const char* key, const std::string& text) {
    if (!text.empty()) json[key] = text;
  };
  json["field"] = finding.field.empty() ? Json() : Json(finding.field);
  json["path"] = finding.path.empty() ? Json() : Json(finding.path);
  if (ValidUtf8Length(finding.path) < finding.path.size()) {
    const std::span bytes(reinterpret_cast<const unsigned char*>(finding.path.data()),
                          finding.path.size());
    json["path_hex"] = fmt::format("{:02x}", fmt::join(bytes, ""));
  }
  if (!finding.shard.empty()) {
    json.update({{"shard", finding.shard}, {"offset", finding.offset}});
  } else if (const auto& range = finding.fault.range) {
    json.update({{"offset", range->offset}, {"length", range->length}});
  }
  if (finding.fault.partial) json["partial"] = true;
  if (!finding.files.empty()) json["files"] = finding.files;
  json["reason"] = Name(finding.fault.reason);
  json["message"] = finding.fault.message;
  add("expected", finding.fault.expected);
  add("found", finding.fault.found);
  if (finding.fault.row) json["row"] = *finding.fault.row;
  json["reads"] = finding.reads;
  add("bypass", finding.bypass);
  add("traceback", finding.traceback);
  if (finding.action) json["action"] = Name(*finding.action);
}

}  // namespace

std::string EscapeControls(std::string json) {
  if (std::ranges::none_of(json, [](char c) { return c == '\x7f' || c == '\xc2'; })) return json;
  std::string escaped;
  for (const unsigned char c : json) {
    const bool second_byte = c >= 0x80 && c < 0xa0 && escaped.ends_with('\xc2');
    if (second_byte) escaped.pop_back();
    escaped += second_byte || c == 0x7f ? fmt::format("\\u{:04x}", c)
                                        : std::string(1, static_cast<char>(c));
  }
  return escaped;
}

nlohmann::ordered_json RecordHeading(std::string_view run, std::string_view event,
                                     std::int64_t rank, std::int64_t epoch) {
  return {{"v", kLogVersion},    {"run", run},   {"event", event},
          {"time", Timestamp()}, {"rank", rank}, {"epoch", epoch}};
}

std::string JsonLine(const Json& json) {
  return EscapeControls(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string Timestamp(std::chrono::system_clock::time_point time) {
  const auto now = std::chrono::duration_cast<std::chrono::milliseconds>(time.time_since_epoch());
  const std::time_t seconds = now.count() / 1000;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts);
  return fmt::format("{}.{:03}Z", text.data(), now.count() % 1000);
}

std::string Record::ToJson() const {
  Json json = {{"v", kLogVersion},
               {"run", run},
               {"event", Name(event)},
               {"time", time},
               {"rank", rank},
               {"epoch", epoch},
               {"step", step ? Json(*step) : Json()},
               {"position", position ? Json(*position) : Json()},
               {"attempt", attempt},
               {"id", id},
               {"name", name}};
  AddFinding(*this, json);
  if (!class_name.empty()) json.update({{"class", class_name}, {"class_size", class_size}});
  if (substitute) json["substitute"] = *substitute;
  for (const Finding& other : also) AddFinding(other, json["also"].emplace_back());
  return RecordWithoutSecrets(JsonLine(json));
}

}  // namespace sureload
