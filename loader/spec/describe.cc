#include "loader/spec/describe.h"

#include <nlohmann/json.hpp>

#include "loader/checks/check_syntax.h"
#include "loader/spec/recipe_syntax.h"
#include "loader/spec/validate.h"
#include "loader/transforms/chain.h"
#include "values/names.h"

namespace sureload {
namespace {

SpecJson DescribeField(const Field& field) {
  SpecJson json;
  for (const auto& [key, text] : {std::pair{"path", field.path},
                                  {"value", field.value},
                                  {"class", field.class_of},
                                  {"key", field.key}}) {
    if (!text.empty()) json[key] = text;
  }
  if (!field.paths.empty()) json.update({{"paths", field.paths}, {"join", Spell(field.join)}});
  if (!field.classes.empty()) json["classes"] = field.classes;
  if (!field.path.empty() || !field.paths.empty()) {
    json["format"] = Spell(field.format);
    if (field.format == Format::kAuto) json["color"] = Spell(field.color);
    if (field.exif) json["exif"] = Spell(*field.exif);
  }
  if (field.dtype) json["dtype"] = Name(*field.dtype);
  if (field.columns) json["columns"] = *field.columns;
  if (!field.names.empty()) json["names"] = field.names;
  if (field.header) json["header"] = *field.header;
  if (field.pages)
    json["pages"] = field.pages == kAllPages ? SpecJson("all") : SpecJson(*field.pages);
  if (field.allow_empty) json["allow_empty"] = true;
  json["check"] = Describe(field.check);
  DescribeRole(field, json);
  for (const Link& link : ChainOf(field)) json["transform"].push_back(Describe(link));
  if (field.reduce) json["reduce"] = true;
  if (field.collate) json["collate"] = Spell(*field.collate);
  if (field.pad_value) json["pad_value"] = DescribeNumber(*field.pad_value);
  return json;
}

}  // namespace

SpecJson Describe(const Policy& policy) {
  SpecJson json = {
      {"on_bad", Name(OnBad(policy))}, {"rules", SpecJson::array()}, {"budget", "none"}};
  for (const Rule& rule : policy.rules) {
    SpecJson& item = json["rules"].emplace_back();
    if (!rule.field.empty()) item["field"] = rule.field;
    for (const Reason reason : rule.reasons) item["reason"].push_back(Name(reason));
    item["action"] = Name(rule.action);
    if (rule.value) item["value"] = DescribeNumber(*rule.value);
  }
  if (policy.budget) {
    json["budget"] = {{"fraction", policy.budget->fraction}, {"window", policy.budget->window}};
    if (policy.budget->total) json["budget"]["total"] = *policy.budget->total;
  }
  return json;
}

SpecJson Describe(const Spec& spec) {
  SpecJson json;
  for (const auto& [key, path] : {std::pair{"root", spec.root},
                                  {"samples", spec.samples},
                                  {"encoding", spec.encoding},
                                  {"manifest", spec.manifest},
                                  {"exclude", spec.exclude}}) {
    if (!path.empty()) json[key] = path;
  }
  json["listing"] = Spell(spec.listing);
  if (!spec.shards.empty()) json["shards"] = spec.shards;
  if (!spec.cache.path.empty())
    json["cache"] = {{"path", spec.cache.path}, {"bytes", spec.cache.bytes}};
  if (spec.cache.store != CacheStore::kFiles) json["cache"]["store"] = Spell(spec.cache.store);
  for (const Field& field : spec.fields) json["fields"][field.name] = DescribeField(field);
  DescribeRecipe(spec, json);
  json["policy"] = Describe(spec.policy);
  json["io"] = {{"retries", spec.io.retries},
                {"backoff", spec.io.backoff},
                {"timeout", spec.io.timeout},
                {"concurrency", spec.io.concurrency}};
  if (spec.io.patience != Io().patience) json["io"]["patience"] = spec.io.patience;
  if (!spec.io.token_variable.empty()) json["io"]["token_variable"] = spec.io.token_variable;
  if (spec.io.requester_pays) json["io"]["requester_pays"] = true;
  json["prefetch"] = {{"batches", spec.prefetch.batches}, {"bytes", spec.prefetch.bytes}};
  json["limits"] = {{"file_bytes", spec.limits.file_bytes},
                    {"decoded_bytes", spec.limits.decoded_bytes},
                    {"pixels", spec.limits.pixels}};
  return json;
}

std::string KeyOfDescription(const SpecJson& description) {
  std::string key;
  SpecJson::to_cbor(description, key);
  return key;
}

}  // namespace sureload
