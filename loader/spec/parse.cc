#include "loader/spec/parse.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "loader/checks/check_syntax.h"
#include "loader/spec/recipe_syntax.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "loader/syntax/yaml_node.h"
#include "loader/transforms/chain.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

std::string ReadPath(const Node& node, const std::string& folder) {
  std::string path = node.Text();
  if (IsRemote(path)) return path;
  const char* home = std::getenv("HOME");
  if (home != nullptr && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
  return JoinPath(folder, NormalizePath(path));
}

std::vector<std::string> ReadTexts(const Node& node) {
  std::vector<std::string> texts;
  for (const Node& item : node.Items()) texts.push_back(item.Text());
  if (texts.empty()) node.Fail("the list is empty");
  return texts;
}

std::vector<std::string> ReadClasses(const Node& node, const std::string& folder) {
  if (node.is_list()) return ReadTexts(node);
  auto classes = ReadListFile(ReadPath(node, folder), "class list");
  if (classes.empty()) node.Fail("the class list is empty");
  return classes;
}

std::int64_t ReadPages(const Node& node) {
  if (Lower(node.Text()) == "all") return kAllPages;
  const std::int64_t page = ParseInteger(node.Text()).value_or(-1);
  if (page < 0) node.Fail("expected `all`, or a page's number, counted from 0");
  return page;
}

Field ReadField(const std::string& name, const Node& node, const std::string& folder) {
  Field field{.name = name};
  std::optional<Color> color;
  if (!node.is_map()) node.Fail(R"(expected keys and values, as in {path: "{name}.jpg"})");
  node.Read({
      {"path", [&](const Node& n) { field.path = n.Text(); }},
      {"paths", [&](const Node& n) { field.paths = ReadTexts(n); }},
      {"value", [&](const Node& n) { field.value = n.Text(); }},
      {"class", [&](const Node& n) { field.class_of = n.Text(); }},
      {"matrix", [&](const Node& n) { field.matrix = n.Text(); }},
      {"classes", [&](const Node& n) { field.classes = ReadClasses(n, folder); }},
      {"join", [&](const Node& n) { field.join = n.Choice<Join>(); }},
      {"format", [&](const Node& n) { field.format = n.Choice<Format>(); }},
      {"color", [&](const Node& n) { color = n.Choice<Color>(); }},
      {"exif", [&](const Node& n) { field.exif = n.Choice<Exif>(); }},
      {"dtype", [&](const Node& n) { field.dtype = n.Choice<DType>(); }},
      {"columns", [&](const Node& n) { field.columns = n.Integer(); }},
      {"key", [&](const Node& n) { field.key = n.Text(); }},
      {"names", [&](const Node& n) { field.names = ReadClasses(n, folder); }},
      {"header", [&](const Node& n) { field.header = n.Bool(); }},
      {"pages", [&](const Node& n) { field.pages = ReadPages(n); }},
      {"allow_empty", [&](const Node& n) { field.allow_empty = n.Bool(); }},
      {"check", [&](const Node& n) { field.check = ReadCheck(n); }},
      {"channels", [&](const Node& n) { field.channels = n.Choice<ChannelAxis>(); }},
      {"role", [&](const Node& n) { field.role = n.Choice<Role>(); }},
      {"coordinates", [&](const Node& n) { field.coordinates = ReadCoordinates(n); }},
      {"background", [&](const Node& n) { field.background = n.Number(); }},
      {"rows_of", [&](const Node& n) { field.rows_of = n.Text(); }},
      {"views", [&](const Node& n) { field.views = n.Integer(); }},
      {"transform", [&](const Node& n) { field.transform = ReadSteps(n); }},
      {"reduce", [&](const Node& n) { field.reduce = n.Bool(); }},
      {"collate", [&](const Node& n) { field.collate = n.Choice<Collate>(); }},
      {"pad_value", [&](const Node& n) { field.pad_value = n.Number(); }},
  });
  // A palette's colours are no labels.
  const bool labels = field.role == Role::kMask && field.key.empty() &&
                      field.format == Format::kAuto && field.value.empty();
  field.color = color.value_or(labels ? Color::kStored : field.color);
  return field;
}

Rule ReadRule(const Node& node) {
  Rule rule;
  std::optional<Action> action;
  node.Read({
      {"field", [&](const Node& n) { rule.field = n.Text(); }},
      {"reason",
       [&](const Node& n) {
         for (const Node& item : n.Items()) rule.reasons.push_back(item.Choice<Reason>());
       }},
      {"action", [&](const Node& n) { action = n.Choice<Action>(); }},
      {"value", [&](const Node& n) { rule.value = n.Number(); }},
  });
  if (!action) node.Fail("a rule needs an `action`");
  rule.action = *action;
  return rule;
}

std::optional<Budget> ReadBudget(const Node& node) {
  if (node.is_null() || (!node.is_map() && Lower(node.Text()) == "none")) return std::nullopt;
  if (!node.is_map())
    node.Fail("expected `none`, or keys as in {fraction: 0.05, window: 1000} or {total: 100}");
  Budget budget;
  bool windowed = false;
  node.Read({
      {"fraction",
       [&](const Node& n) {
         budget.fraction = n.Number();
         windowed = true;
       }},
      {"window",
       [&](const Node& n) {
         budget.window = n.Integer();
         windowed = true;
       }},
      {"total", [&](const Node& n) { budget.total = n.Integer(); }},
  });
  if (budget.total && !windowed) budget.fraction = 1;
  return budget;
}

void ReadPolicy(const Node& node, Policy& policy) {
  if (!node.is_map()) {
    policy.on_bad = node.Choice<Action>();
    return;
  }
  const auto read_rules = [&](const Node& n) {
    policy.rules.clear();
    for (const Node& item : n.Items()) policy.rules.push_back(ReadRule(item));
  };
  node.Read({
      {"on_bad", [&](const Node& n) { policy.on_bad = n.Choice<Action>(); }},
      {"rules", read_rules},
      {"budget", [&](const Node& n) { policy.budget = ReadBudget(n); }},
  });
}

void ReadIo(const Node& node, Io& io) {
  node.Read({
      {"retries", [&](const Node& n) { io.retries = n.Int(); }},
      {"backoff", [&](const Node& n) { io.backoff = n.Number(); }},
      {"timeout", [&](const Node& n) { io.timeout = n.Number(); }},
      {"concurrency", [&](const Node& n) { io.concurrency = n.Int(); }},
      {"patience", [&](const Node& n) { io.patience = n.Number(); }},
      {"token_variable", [&](const Node& n) { io.token_variable = n.Text(); }},
      {"requester_pays", [&](const Node& n) { io.requester_pays = n.Bool(); }},
  });
}

void ReadCache(const Node& node, const std::string& folder, LocalCache& cache) {
  node.Read({
      {"path", [&](const Node& n) { cache.path = ReadPath(n, folder); }},
      {"bytes", [&](const Node& n) { cache.bytes = n.Size(); }},
      {"store", [&](const Node& n) { cache.store = n.Choice<CacheStore>(); }},
  });
}

void ReadPrefetch(const Node& node, Prefetch& prefetch) {
  node.Read({
      {"batches", [&](const Node& n) { prefetch.batches = n.Int(); }},
      {"bytes", [&](const Node& n) { prefetch.bytes = n.Size(); }},
  });
}

void ReadLimits(const Node& node, Limits& limits) {
  node.Read({
      {"file_bytes", [&](const Node& n) { limits.file_bytes = n.Size(); }},
      {"decoded_bytes", [&](const Node& n) { limits.decoded_bytes = n.Size(); }},
      {"pixels", [&](const Node& n) { limits.pixels = std::max<std::int64_t>(n.Integer(), 0); }},
  });
}

void ReadSamples(const Node& node, const std::string& folder, Spec& spec) {
  const auto read_path = [&](const Node& n) { spec.samples = ReadPath(n, folder); };
  spec.samples_kind = node.is_map() ? SamplesKind::kCoco : SamplesKind::kTable;
  node.is_map() ? node.Read({{"coco", read_path}}) : read_path(node);
  if (spec.samples.empty()) node.Fail("expected a file, or {coco: FILE}");
}

Spec ReadSpec(std::string_view text, const std::string& folder, Origin origin) {
  Spec spec{.root = folder, .origin = std::move(origin)};
  const Node top = Node::Parse(text, spec.origin);
  if (!top.is_map())
    top.Fail(R"(expected a spec, such as `fields: {image: {path: "{name}.jpg"}}`)");
  const auto read_fields = [&](const Node& n) {
    for (const auto& [name, field] : n.Entries())
      spec.fields.push_back(ReadField(name, field, folder));
  };
  top.Read({
      {"root", [&](const Node& n) { spec.root = ReadPath(n, folder); }},
      {"shards", [&](const Node& n) { spec.shards = ReadTexts(n); }},
      {"samples", [&](const Node& n) { ReadSamples(n, folder, spec); }},
      {"encoding", [&](const Node& n) { spec.encoding = n.Text(); }},
      {"manifest", [&](const Node& n) { spec.manifest = ReadPath(n, folder); }},
      {"require_manifest", [&](const Node& n) { spec.require_manifest = n.Bool(); }},
      {"listing", [&](const Node& n) { spec.listing = n.Choice<ListingRule>(); }},
      {"exclude", [&](const Node& n) { spec.exclude = ReadPath(n, folder); }},
      {"include", [&](const Node& n) { spec.include = ReadPath(n, folder); }},
      {"split", [&](const Node& n) { spec.split = ReadPartition(n); }},
      {"weights", [&](const Node& n) { spec.weights = ReadWeights(n); }},
      {"fields", read_fields},
      {"augment", [&](const Node& n) { spec.augment = ReadSteps(n); }},
      {"policy", [&](const Node& n) { ReadPolicy(n, spec.policy); }},
      {"io", [&](const Node& n) { ReadIo(n, spec.io); }},
      {"cache", [&](const Node& n) { ReadCache(n, folder, spec.cache); }},
      {"prefetch", [&](const Node& n) { ReadPrefetch(n, spec.prefetch); }},
      {"limits", [&](const Node& n) { ReadLimits(n, spec.limits); }},
  });
  Validate(spec);
  return spec;
}

}  // namespace

Spec Spec::FromFile(const std::string& path) {
  constexpr std::uintmax_t kLargestSpec = 16 << 20;
  if (std::error_code unknown; std::filesystem::is_regular_file(path, unknown) &&
                               std::filesystem::file_size(path) > kLargestSpec)
    throw SpecError(fmt::format("{}: this is too large to be a spec, at over {}", path,
                                ByteCount(kLargestSpec)));
  // Absolute, so that the spec still holds after a change of working directory.
  const std::string text = ReadTextFile(path, "spec");
  return ReadSpec(text, NormalizePath(std::filesystem::absolute(path).parent_path().string()),
                  {.file = path});
}

Spec Spec::FromYaml(std::string_view text, const std::string& folder) {
  return ReadSpec(text, folder, {});
}

Spec ParseLoggedSpec(std::string_view text) {
  Spec spec = ReadSpec(text, ".", {.logged = true});
  // The logs that lack this key are of runs that took their listing from the manifest.
  if (!spec.origin.lines.contains("listing") && !spec.manifest.empty())
    spec.listing = ListingRule::kManifest;
  return spec;
}

void OverridePolicy(std::string_view text, Policy& policy) {
  Origin origin;
  ReadPolicy(Node::ParseUnder("policy", text, origin), policy);
  Validate(policy, origin);
}

Io ParseIo(std::string_view text) {
  Origin origin;
  Io io;
  ReadIo(Node::ParseUnder("io", text, origin), io);
  Validate(io, origin);
  return io;
}

std::vector<Field> ParseOutputs(std::string_view text, const Spec& spec) {
  Origin origin;
  std::vector<Field> outputs;
  for (const auto& [name, node] : Node::ParseUnder("outputs", text, origin).Entries()) {
    Field& output = outputs.emplace_back(UndeclaredOutput(name, spec));
    node.Read({{"check", [&](const Node& n) { output.check = ReadCheck(n); }},
               {"collate", [&](const Node& n) { output.collate = n.Choice<Collate>(); }},
               {"pad_value", [&](const Node& n) { output.pad_value = n.Number(); }}});
    Validate(output.check, Scope{origin, "outputs." + name + ".check"});
  }
  return outputs;
}

Field UndeclaredOutput(const std::string& name, const Spec& spec) {
  const auto field = std::ranges::find(spec.fields, name, &Field::name);
  if (field == spec.fields.end()) return {.name = name};
  return {.name = name,
          .check = {.finite = field->check.finite, .finite_except = field->check.finite_except},
          .collate = field->collate,
          .pad_value = field->pad_value};
}

Check ParseCheck(std::string_view text, std::string_view name) {
  Origin origin;
  Check check = ReadCheck(Node::ParseUnder(name, text, origin));
  Validate(check, Scope{origin, std::string(name)});
  return check;
}

}  // namespace sureload
