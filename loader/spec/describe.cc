#include "loader/spec/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "loader/spec/transform_syntax.h"
#include "loader/values/names.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

// JSON has no NaN or infinity; the parser takes them as text.
Json Number(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

std::vector<std::string> AxisTexts(const std::vector<Axis>& axes) {
  std::vector<std::string> texts;
  for (const Axis& axis : axes) {
    const std::string size = ToString(axis.size);
    texts.push_back(!axis.name.empty() ? axis.name : (size == "0.." ? "*" : size));
  }
  return texts;
}

Json DescribeSpans(const std::vector<Span>& spans) {
  Json json = Json::array();
  for (const Span& span : spans) json.push_back(ToString(span));
  return json;
}

Json DescribeCheck(const Check& check) {
  Json json = {{"finite", check.finite}};
  if (!check.finite_except.empty())
    json["finite"] = {{"except", DescribeSpans(check.finite_except)}};
  if (check.shape) json["shape"] = AxisTexts(*check.shape);
  if (check.dtype) json["dtype"] = Name(*check.dtype);
  for (const Range& range : check.range) {
    json["range"][range.columns ? ToString(*range.columns) : "*"] =
        Json::array({Number(range.min), Number(range.max)});
  }
  if (!check.values.empty()) json["values"] = DescribeSpans(check.values);
  if (check.min_nonzero > 0) json["min_nonzero"] = check.min_nonzero;
  if (check.fits) json["fits"] = Name(*check.fits);
  return json;
}

Json DescribeField(const Field& field) {
  Json json;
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
    if (field.format == Format::kAuto)
      json.update({{"color", Spell(field.color)}, {"exif", Spell(field.exif)}});
  }
  if (field.dtype) json["dtype"] = Name(*field.dtype);
  if (field.columns) json["columns"] = *field.columns;
  if (field.allow_empty) json["allow_empty"] = true;
  json["check"] = DescribeCheck(field.check);
  for (const Transform& step : field.transform)
    json["transform"].push_back(DescribeTransform(step));
  if (field.reduce) json["reduce"] = true;
  if (field.collate) json["collate"] = Spell(*field.collate);
  if (field.collate == Collate::kPad) json["pad_value"] = Number(field.pad_value);
  return json;
}

}  // namespace

std::string ToString(const Span& span) {
  if (span.min == span.max) return std::to_string(span.min);
  return fmt::format("{}..{}", span.min, span.max == Span{}.max ? "" : std::to_string(span.max));
}

std::string ToString(const std::vector<Axis>& axes) {
  return fmt::format("[{}]", fmt::join(AxisTexts(axes), ", "));
}

Json Describe(const Policy& policy) {
  Json json = {{"on_bad", Name(policy.on_bad)}, {"rules", Json::array()}, {"budget", "none"}};
  for (const Rule& rule : policy.rules) {
    Json& item = json["rules"].emplace_back();
    if (!rule.field.empty()) item["field"] = rule.field;
    for (const Reason reason : rule.reasons) item["reason"].push_back(Name(reason));
    item["action"] = Name(rule.action);
    if (rule.value) item["value"] = Number(*rule.value);
  }
  if (policy.budget) {
    json["budget"] = {{"fraction", policy.budget->fraction}, {"window", policy.budget->window}};
    if (policy.budget->total) json["budget"]["total"] = *policy.budget->total;
  }
  return json;
}

Json Describe(const Spec& spec) {
  Json json;
  for (const auto& [key, path] : {std::pair{"root", spec.root},
                                  {"samples", spec.samples},
                                  {"manifest", spec.manifest},
                                  {"exclude", spec.exclude}}) {
    if (!path.empty()) json[key] = path;
  }
  if (!spec.shards.empty()) json["shards"] = spec.shards;
  if (!spec.cache.path.empty())
    json["cache"] = {{"path", spec.cache.path}, {"bytes", spec.cache.bytes}};
  for (const Field& field : spec.fields) json["fields"][field.name] = DescribeField(field);
  json["policy"] = Describe(spec.policy);
  json["io"] = {{"retries", spec.io.retries},
                {"backoff", spec.io.backoff},
                {"timeout", spec.io.timeout},
                {"concurrency", spec.io.concurrency}};
  json["prefetch"] = {{"batches", spec.prefetch.batches}, {"bytes", spec.prefetch.bytes}};
  json["limits"] = {{"file_bytes", spec.limits.file_bytes},
                    {"decoded_bytes", spec.limits.decoded_bytes},
                    {"pixels", spec.limits.pixels}};
  return json;
}

}  // namespace sureload
