#include "loader/spec/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "codecs/decode.h"
#include "codecs/field_options.h"
#include "loader/checks/check_syntax.h"
#include "loader/checks/value_rules.h"
#include "loader/spec/roles.h"
#include "loader/syntax/pattern.h"
#include "loader/syntax/text_file.h"
#include "loader/transforms/chain.h"
#include "sureload/errors.h"
#include "values/elements.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {
namespace {

void ValidateSource(const Field& field, const Scope& scope) {
  const std::vector<std::pair<std::string_view, std::vector<std::string>>> sources = {
      {"path", {field.path}},
      {"paths", field.paths},
      {"value", {field.value}},
      {"class", {field.class_of}}};
  int given = field.matrix.empty() ? 0 : 1;
  for (const auto& [key, patterns] : sources) {
    if (patterns.empty() || patterns[0].empty()) continue;
    ++given;
    for (const std::string& pattern : patterns) {
      try {
        const bool fixed = Pattern(pattern).names().empty();
        scope.Require(!fixed || key != "class", key, R"(needs a placeholder, as in "{label}")");
      } catch (const std::invalid_argument& error) {
        scope.Require(false, key, error.what());
      }
    }
  }
  scope.Require(given == 1, "",
                "needs exactly one of `path`, `paths`, `value`, `class` and `matrix`");
  scope.Require(field.classes.empty() || !field.class_of.empty(), "classes",
                "goes only with `class`");
  std::set<std::string_view> classes;
  for (const std::string& name : field.classes) {
    scope.Require(classes.insert(name).second, "classes", fmt::format("lists \"{}\" twice", name));
  }
  scope.Require(field.join == Join::kStack || !field.paths.empty(), "join",
                "goes only with `paths`");
}

void ValidateFormat(const Field& field, const Scope& scope) {
  if (const auto mistake = FindOptionMistake(field))
    scope.Require(false, mistake->key, mistake->cause);
  scope.Require(!field.dtype || !IsComplex(*field.dtype) || field.format == Format::kRaw, "dtype",
                "only raw data can be complex");
  scope.Require(field.columns.value_or(1) > 0 && field.columns.value_or(1) < (1LL << 40), "columns",
                "must be 1 or more");
  scope.Require(field.pages.value_or(0) >= kAllPages, "pages", "must be `all`, or 0 or more");
  scope.Require(field.pad_value.value_or(0) == 0 || field.collate == Collate::kPad, "pad_value",
                "goes only with `collate: pad`");
}

void ValidateTransforms(const Field& field, bool augmented, const Scope& scope) {
  const Chain chain = ChainOf(field);
  Validate(chain, scope);
  const std::optional<Array> empty = Decoding(field).empty;
  scope.Require(chain.empty() || !empty || empty->dtype() != DType::kText, "transform",
                "needs numbers, and this field is text");
  const auto moves_pixels = [](const Step& step) { return step.by_value() == nullptr; };
  scope.Require(field.pages != kAllPages || !AnyStep(chain, moves_pixels), "transform",
                "cannot crop, flip or resize `pages: all`, whose first axis is the page");
  scope.Require(
      !field.reduce || ((augmented || (!chain.empty() && chain[0].step->geometric() != nullptr)) &&
                        field.color != Color::kStored && field.role != Role::kMask),
      "reduce",
      "needs transforms that start by cropping or resizing, and a `color` other than stored");
}

void ValidateSampling(const Spec& spec, const Scope& top) {
  if (spec.split) {
    top.Require(spec.split->from >= 0 && spec.split->from < spec.split->to && spec.split->to <= 1,
                "split.part", "must be [from, to], within 0 to 1");
  }
  const auto& [value, balance] = spec.weights;
  top.Require(value.empty() || balance.empty(), "weights", "takes a column or `balance`, not both");
  top.Require(spec.samples_kind != SamplesKind::kCoco || !spec.samples.empty(), "samples",
              "needs the file of COCO annotations");
  for (const auto& [key, pattern] : SamplingPatterns(spec)) {
    try {
      top.Require(!Pattern(pattern).names().empty(), key,
                  key == "weights.balance"
                      ? R"(must name a `class` or `value` field, or be a pattern such as "{label}")"
                      : R"(needs a placeholder, as in "{column}")");
    } catch (const std::invalid_argument& error) {
      top.Require(false, key, error.what());
    }
  }
}

void ValidateStorage(const Spec& spec, const Scope& top) {
  if (IsRemote(spec.root)) {
    const std::string rest = spec.root.substr(spec.root.find("://") + 3);
    top.Require(
        rest.substr(0, rest.find('/')).find('@') == std::string::npos &&
            (!spec.root.starts_with("http") || rest.find_first_of("?#@") == std::string::npos),
        "root", "must hold no login and no query, since it goes into the log");
  }
  for (const auto& [key, path] : {std::pair{"samples", spec.samples},
                                  {"manifest", spec.manifest},
                                  {"exclude", spec.exclude},
                                  {"include", spec.include},
                                  {"cache.path", spec.cache.path}})
    top.Require(!IsRemote(path), key, "must be on this machine; only `root` may be remote");
  top.Require(spec.io.token_variable.empty() || !spec.root.starts_with("s3://"),
              "io.token_variable", "is for HTTP; S3 has logins of its own");
  top.Require(spec.cache.path.empty() == (spec.cache.bytes == 0) &&
                  (spec.cache.bytes > 0 || spec.cache.store == CacheStore::kFiles),
              "cache", "needs both a `path` and `bytes`, the most that it may hold");
  if (!NamesShards(spec)) return;
  for (const Field& field : spec.fields) {
    for (const std::string& pattern : PathPatterns(field))
      top.Require(pattern.starts_with("{shard}/"), "fields." + field.name,
                  "if any path uses {shard}, all must start with {shard}/");
  }
}

}  // namespace

std::vector<std::string> PathPatterns(const Field& field) {
  std::vector<std::string> patterns = field.path.empty() ? field.paths : std::vector{field.path};
  for (std::string& pattern : patterns) pattern = NormalizePath(pattern);
  return patterns;
}

std::map<std::string, std::string> SamplingPatterns(const Spec& spec) {
  std::map<std::string, std::string> patterns;
  if (spec.split && !spec.split->by.empty()) patterns["split.by"] = spec.split->by;
  if (!spec.weights.value.empty()) patterns["weights"] = spec.weights.value;
  if (const std::string& balance = spec.weights.balance; !balance.empty()) {
    const auto index = FindField(spec, balance);
    patterns["weights.balance"] =
        index ? spec.fields[*index].class_of + spec.fields[*index].value : balance;
  }
  return patterns;
}

std::vector<std::string> EntriesOf(const Field& field) {
  if (field.collate == Collate::kConcat) return {field.name, field.name + "_offsets"};
  if (field.collate == Collate::kPad)
    return {field.name, field.name + "_lengths", field.name + "_shapes"};
  return {field.name};
}

bool NamesShards(const Spec& spec) {
  return !spec.shards.empty() && std::ranges::any_of(spec.fields, [](const Field& field) {
    return std::ranges::any_of(PathPatterns(field), [](const std::string& text) {
      return std::ranges::count(Pattern(text).names(), "shard") > 0;
    });
  });
}

bool HasRuleFor(const Policy& policy, std::string_view field, Reason reason) {
  return std::ranges::any_of(policy.rules, [&](const Rule& rule) {
    return (rule.field.empty() || rule.field == field) &&
           std::ranges::count(rule.reasons, reason) > 0;
  });
}

bool CanApply(Action action, Reason reason) {
  using enum Reason;
  // These leave nothing to deliver.
  constexpr std::array kLeaveNothing = {kMissing,     kUnreadable, kTimeout,   kWrongFormat,
                                        kUnsupported, kTooLarge,   kException, kCrash};
  switch (action) {
    case Action::kDropRows: return IsAboutElements(reason);
    case Action::kFill: return IsAboutElements(reason) || reason == kMissing;
    case Action::kKeep: return std::ranges::count(kLeaveNothing, reason) == 0;
    default: return true;
  }
}

void Validate(const Policy& policy, const Origin& origin) {
  const Scope scope{origin, "policy"};
  scope.Require(Rejects(OnBad(policy)), "on_bad",
                "must be replace, skip or fail; the other actions go in `rules`");
  for (std::size_t i = 0; i < policy.rules.size(); ++i) {
    const Rule& rule = policy.rules[i];
    const std::string key = fmt::format("rules[{}]", i);
    scope.Require(rule.value || rule.action != Action::kFill, key, "fill needs a `value`");
    scope.Require(!rule.value || rule.action == Action::kFill, key, "`value` goes only with fill");
    for (const Reason reason : rule.reasons) {
      scope.Require(CanApply(rule.action, reason), key,
                    fmt::format("{} cannot mend a `{}` fault; use replace, skip or fail",
                                Name(rule.action), Name(reason)));
    }
  }
  if (!policy.budget) return;
  scope.Require(policy.budget->fraction >= 0 && policy.budget->fraction <= 1, "budget.fraction",
                "must be from 0 to 1");
  scope.Require(policy.budget->window > 0, "budget.window", "must be 1 or more");
  scope.Require(policy.budget->total.value_or(0) >= 0, "budget.total", "must be 0 or more");
}

void Validate(const Io& io, const Origin& origin) {
  const Scope scope{origin, "io"};
  scope.Require(io.retries >= 0 && io.retries <= 100, "retries", "must be from 0 to 100");
  scope.Require(io.backoff >= 0 && io.backoff <= 3600, "backoff", "must be from 0 to 3600 seconds");
  scope.Require(io.timeout > 0 && io.timeout <= 1e6, "timeout",
                "must be above 0, and at most a million seconds");
  scope.Require(io.concurrency > 0 && io.concurrency <= 4096, "concurrency",
                "must be from 1 to 4096");
  scope.Require(io.patience >= 0 && io.patience <= 1e6, "patience",
                "must be from 0 to a million seconds");
}

void Validate(const Spec& spec) {
  const Scope top{spec.origin, ""};
  top.Require(!spec.fields.empty(), "fields",
              R"(a spec needs at least one, as in `fields: {image: {path: "{name}.jpg"}}`)");
  std::set<std::string> outputs;
  std::vector<std::string_view> names;
  ValidateEachField(spec, [&](const Field& field, const Scope& scope) {
    scope.Require(!field.name.empty(), "", "a field needs a name");
    ValidateSource(field, scope);
    ValidateFormat(field, scope);
    ValidateTransforms(field, HoldsPixels(field) && !spec.augment.empty(), scope);
    Validate(field.check, Scope{spec.origin, scope.prefix + ".check"});
    names.push_back(field.name);
    for (const std::string& name : EntriesOf(field)) {
      scope.Require(outputs.insert(name).second, "",
                    fmt::format("the batch would hold \"{}\" twice; rename a field", name));
    }
  });
  ValidateRoles(spec);
  ValidateSampling(spec, top);
  Validate(spec.policy, spec.origin);
  for (std::size_t i = 0; i < spec.policy.rules.size(); ++i) {
    const std::string& field = spec.policy.rules[i].field;
    top.Require(field.empty() || std::ranges::count(names, field) > 0,
                fmt::format("policy.rules[{}].field", i),
                fmt::format("there is no field \"{}\"; {}", field, Suggest(field, names)));
  }
  top.Require(spec.encoding.empty() || Recode("", spec.encoding), "encoding",
              fmt::format("iconv does not know \"{}\"; try windows-1252, or see `iconv --list`",
                          spec.encoding));
  ValidateStorage(spec, top);
  Validate(spec.io, spec.origin);
  top.Require(spec.prefetch.batches > 0, "prefetch.batches", "must be 1 or more");
  top.Require(spec.limits.pixels > 0, "limits.pixels", "must be 1 or more");
}

}  // namespace sureload
