#include "loader/spec/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "loader/spec/pattern.h"
#include "loader/spec/text_file.h"
#include "loader/spec/transform_syntax.h"
#include "loader/values/elements.h"
#include "loader/values/text.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

// Requirements on the keys below one prefix.
struct Scope {
  const Origin& origin;
  std::string prefix;

  void Require(bool holds, std::string_view key, std::string_view cause) const {
    if (!holds)
      FailAt(origin, prefix + (prefix.empty() || key.empty() ? "" : ".") + std::string(key), cause);
  }
};

void ValidateSource(const Field& field, const Scope& scope) {
  const std::vector<std::pair<std::string_view, std::vector<std::string>>> sources = {
      {"path", {field.path}},
      {"paths", field.paths},
      {"value", {field.value}},
      {"class", {field.class_of}}};
  int given = 0;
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
  scope.Require(given == 1, "", "needs exactly one of `path`, `paths`, `value` and `class`");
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
  const bool from_file = !PathPatterns(field).empty();
  const bool raw = field.format == Format::kRaw;
  const bool by_content = from_file && field.format == Format::kAuto;
  scope.Require(from_file || (field.format == Format::kAuto && !field.codec), "format",
                "goes only with `path` or `paths`");
  scope.Require(!raw || (field.dtype && !IsText(*field.dtype)), "format",
                "raw data needs a numeric `dtype`, such as float32");
  scope.Require(!field.dtype || raw || field.format == Format::kJson || !field.value.empty(),
                "dtype",
                "goes with `format: raw`, `format: json` or `value`; to require a type, use "
                "`check: {dtype: ...}`");
  scope.Require(!field.dtype || raw || !IsComplex(*field.dtype), "dtype",
                "only raw data can be complex");
  scope.Require(!field.columns || raw, "columns", "goes only with `format: raw`");
  scope.Require(field.columns.value_or(1) > 0 && field.columns.value_or(1) < (1LL << 40), "columns",
                "must be 1 or more");
  scope.Require(!field.allow_empty || raw, "allow_empty", "goes only with `format: raw`");
  scope.Require(field.key.empty() || by_content || field.format == Format::kJson, "key",
                "goes only with npz and JSON files");
  scope.Require(field.color == Color::kRgb || by_content, "color", "goes only with images");
  scope.Require(field.exif == Exif::kIgnore || by_content, "exif", "goes only with images");
  scope.Require(field.pad_value == 0 || field.collate == Collate::kPad, "pad_value",
                "goes only with `collate: pad`");
}

void ValidateTransforms(const Field& field, const Scope& scope) {
  bool channels_first = false;
  for (std::size_t i = 0; i < field.transform.size(); ++i) {
    const Transform& step = field.transform[i];
    const std::string key = fmt::format("transform[{}]", i);
    const std::string mistake = FindMistake(step);
    scope.Require(mistake.empty(), key, mistake);
    const bool by_value = std::holds_alternative<transform::Cast>(step) ||
                          std::holds_alternative<transform::Scale>(step) ||
                          std::holds_alternative<transform::Lut>(step);
    scope.Require(!channels_first || by_value, key,
                  "works on [H, W, C], so it must come before chw");
    channels_first |= std::holds_alternative<transform::Chw>(step);
  }
  scope.Require(field.transform.empty() || field.format != Format::kText, "transform",
                "needs numbers, and this field is text");
  scope.Require(
      !field.reduce || (!field.transform.empty() && IsGeometric(field.transform[0]) &&
                        field.color != Color::kStored),
      "reduce",
      "needs transforms that start by cropping or resizing, and a `color` other than stored");
}

void ValidateStorage(const Spec& spec, const Scope& top) {
  if (const std::size_t scheme = spec.root.find("://"); scheme != std::string::npos) {
    const std::string rest = spec.root.substr(scheme + 3);
    top.Require(
        rest.substr(0, rest.find('/')).find('@') == std::string::npos &&
            (!spec.root.starts_with("http") || rest.find_first_of("?#@") == std::string::npos),
        "root", "must hold no login and no query, since it goes into the log");
  }
  for (const auto& [key, path] : {std::pair{"samples", spec.samples},
                                  {"manifest", spec.manifest},
                                  {"exclude", spec.exclude},
                                  {"cache.path", spec.cache.path}})
    top.Require(path.find("://") == std::string::npos, key,
                "must be on this machine; only `root` may be remote");
  top.Require(spec.cache.path.empty() == (spec.cache.bytes == 0), "cache",
              "needs both a `path` and `bytes`, the most that it may hold");
  if (!NamesShards(spec)) return;
  for (const Field& field : spec.fields) {
    for (const std::string& pattern : PathPatterns(field))
      top.Require(pattern.starts_with("{shard}/"), "fields." + field.name,
                  "if any path uses {shard}, all must start with {shard}/");
  }
}

}  // namespace

void FailAt(const Origin& origin, const std::string& key, std::string_view cause) {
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
  throw SpecError(message.find('\0') == std::string::npos ? message : Printable(message));
}

std::vector<std::string> PathPatterns(const Field& field) {
  std::vector<std::string> patterns = field.path.empty() ? field.paths : std::vector{field.path};
  for (std::string& pattern : patterns) pattern = NormalizePath(pattern);
  return patterns;
}

bool NamesShards(const Spec& spec) {
  return !spec.shards.empty() && std::ranges::any_of(spec.fields, [](const Field& field) {
    return std::ranges::any_of(PathPatterns(field), [](const std::string& text) {
      return std::ranges::count(Pattern(text).names(), "shard") > 0;
    });
  });
}

bool CanApply(Action action, Reason reason) {
  const bool about_values = reason == Reason::kNonFinite || reason == Reason::kRange ||
                            reason == Reason::kValues || reason == Reason::kOverflow;
  switch (action) {
    case Action::kDropRows: return about_values;
    case Action::kFill: return about_values || reason == Reason::kMissing;
    case Action::kKeep:
      return reason == Reason::kChecksum || reason == Reason::kEmpty || reason == Reason::kCustom ||
             (reason >= Reason::kTruncated && reason <= Reason::kOverflow &&
              reason != Reason::kTooLarge);
    default: return true;
  }
}

void Validate(const Check& check, const Origin& origin, const std::string& key) {
  const Scope scope{origin, key};
  for (const Range& range : check.range) {
    scope.Require(range.min <= range.max, "range",
                  fmt::format("[{}, {}] is empty; write [min, max]", range.min, range.max));
    scope.Require(!range.columns || range.columns->min >= 0, "range", "columns count from 0");
  }
  for (const Span& columns : check.finite_except)
    scope.Require(columns.min >= 0, "finite", "columns count from 0");
  scope.Require(check.min_nonzero >= 0 && check.min_nonzero <= 1, "min_nonzero",
                "must be a fraction from 0 to 1");
  scope.Require(!check.fits || check.fits == DType::kFloat16 || check.fits == DType::kBfloat16,
                "fits", "must be float16 or bfloat16");
}

void Validate(const Policy& policy, const Origin& origin) {
  const Scope scope{origin, "policy"};
  scope.Require(policy.on_bad <= Action::kFail, "on_bad",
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
}

void Validate(const Spec& spec) {
  const Scope top{spec.origin, ""};
  top.Require(!spec.fields.empty(), "fields",
              R"(a spec needs at least one, as in `fields: {image: {path: "{name}.jpg"}}`)");
  std::set<std::string> outputs;
  std::vector<std::string_view> names;
  for (const Field& field : spec.fields) {
    const Scope scope{spec.origin, "fields." + field.name};
    scope.Require(!field.name.empty(), "", "a field needs a name");
    ValidateSource(field, scope);
    ValidateFormat(field, scope);
    ValidateTransforms(field, scope);
    Validate(field.check, spec.origin, scope.prefix + ".check");
    names.push_back(field.name);
    std::vector<std::string> produced = {field.name};
    if (field.collate == Collate::kConcat) produced.push_back(field.name + "_offsets");
    if (field.collate == Collate::kPad)
      produced.insert(produced.end(), {field.name + "_lengths", field.name + "_shapes"});
    for (const std::string& name : produced) {
      scope.Require(outputs.insert(name).second, "",
                    fmt::format("the batch would hold \"{}\" twice; rename a field", name));
    }
  }
  Validate(spec.policy, spec.origin);
  for (std::size_t i = 0; i < spec.policy.rules.size(); ++i) {
    const std::string& field = spec.policy.rules[i].field;
    top.Require(field.empty() || std::ranges::count(names, field) > 0,
                fmt::format("policy.rules[{}].field", i),
                fmt::format("there is no field \"{}\"; {}", field, Suggest(field, names)));
  }
  ValidateStorage(spec, top);
  Validate(spec.io, spec.origin);
  top.Require(spec.prefetch.batches > 0, "prefetch.batches", "must be 1 or more");
  top.Require(spec.limits.pixels > 0, "limits.pixels", "must be 1 or more");
}

}  // namespace sureload
