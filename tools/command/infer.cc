#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "loader/io/walk.h"
#include "loader/pipeline/dataset.h"
#include "loader/pipeline/engine.h"
#include "loader/spec/validate.h"
#include "loader/storage/storage.h"
#include "sureload/errors.h"
#include "tools/command/infer/field_draft.h"
#include "tools/command/infer/image_draft.h"
#include "tools/command/infer/role_draft.h"
#include "tools/command/infer/splits.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

struct FileSelection {
  std::vector<FileName> files;
  std::int64_t total = 0;
};

// Of a large dataset it keeps a share, chosen by the core of the name so that partners stay
// together.
FileSelection SelectFiles(const std::shared_ptr<FileSystem>& file_system, const std::string& root) {
  constexpr std::size_t kMostKept = 400'000;
  FileSelection selection;
  std::uint64_t mask = 0;
  const auto dropped = [&](const FileName& file) { return (Hash(file.core) & mask) != 0; };
  Walk(
      file_system, root, "", {}, [](std::string_view) { return true; },
      [&](std::string_view path) {
        FileName file{std::string(path)};
        // The shell makes the draft's own file before we start.
        if (file.folders.empty() &&
            std::ranges::count(std::array{".yaml", ".yml", ".manifest", ".seek", ".blocks"},
                               file.extension) > 0)
          return;
        if (path.starts_with(LoaderOptions().log + "/")) return;
        ++selection.total;
        if (!dropped(file)) selection.files.push_back(std::move(file));
        if (selection.files.size() < kMostKept || mask > 0xff) return;
        mask = 2 * mask + 1;
        std::erase_if(selection.files, dropped);
      });
  return selection;
}

// Where most files are tar files, gives a pattern for those like the first, and a few to `spec`.
std::string ChooseShards(const std::vector<FileName>& files, Spec& spec) {
  constexpr std::size_t kMostOpened = 2;
  std::vector<const FileName*> shards;
  for (const FileName& file : files) {
    if (file.extension == ".tar") shards.push_back(&file);
  }
  if (shards.empty() || 3 * shards.size() < files.size()) return "";
  const FileName& first = *shards[0];
  const std::string start = first.path.substr(0, first.path.rfind('/') + 1) + first.prefix;
  for (const FileName* shard : shards) {
    if (spec.shards.size() < kMostOpened && shard->path.starts_with(start) &&
        shard->folders == first.folders)
      spec.shards.push_back(shard->path);
  }
  return start + "*.tar";
}

std::string Examples(const std::set<std::string>& values) {
  std::vector<std::string> shown(
      values.begin(), std::next(values.begin(), std::min<std::ptrdiff_t>(std::ssize(values), 3)));
  return fmt::format("{}{}", fmt::join(shown, ", "), values.size() > shown.size() ? ", ..." : "");
}

// Where a sample is one file in one of several folders, those are taken for its classes.
bool HasClasses(const Pairing& pairing) {
  return !pairing.placeholders.empty() && pairing.families.size() == 1 &&
         pairing.families[0].name != "label";
}

// The samples as a loader would list them, which the selection may hold only some of.
Dataset List(const Pairing& pairing, const std::string& root) {
  Spec spec{.root = root};
  for (const Family& family : pairing.families)
    spec.fields.push_back({.name = family.name, .path = family.pattern});
  if (HasClasses(pairing))
    spec.fields.push_back(
        {.name = "label", .class_of = "{" + pairing.placeholders.back().name + "}"});
  return {std::move(spec), {}};
}

// Those of all splits, so that each class has one number in all their drafts.
std::vector<std::string> ClassesOfAll(const std::map<std::string, std::vector<FileName>>& splits,
                                      const std::string& root) {
  std::set<std::string> names;
  for (const auto& [split, files] : splits) {
    const Pairing pairing = PairFiles(files);
    if (!HasClasses(pairing)) continue;
    const auto classes = ClassesOf(List(pairing, root));
    names.insert(classes.at("label").begin(), classes.at("label").end());
  }
  return {names.begin(), names.end()};
}

void AddFolderField(const Pairing& pairing, const std::vector<std::string>& classes, Lines& lines) {
  if (pairing.placeholders.empty()) return;
  const Placeholder& folder = pairing.placeholders.back();
  const std::int64_t count = std::ssize(folder.values);
  if (!HasClasses(pairing)) {
    lines.push_back(fmt::format(R"(  # group: {{class: "{{{}}}"}}  # would number these {}: {})",
                                folder.name, Count(count, "folder"), Examples(folder.values)));
    return;
  }
  lines.emplace_back("  label:");
  lines.push_back(fmt::format(R"(    class: "{{{}}}"  # guess: the folders are {}: {})",
                              folder.name, Count(count, "class"), Examples(folder.values)));
  if (classes.empty()) return;
  Lines names;
  std::ranges::transform(classes, std::back_inserter(names), YamlText);
  lines.push_back(fmt::format("    classes: [{}]", fmt::join(names, ", ")));
}

// Takes training's if none is wanted, and says how to get the others.
std::string ChooseSplit(const std::map<std::string, std::vector<FileName>>& splits,
                        const std::string& wanted, Lines& lines) {
  std::string chosen = wanted.empty() ? "train" : std::string(SplitNamedBy(wanted));
  if (wanted.empty() && !splits.contains(chosen)) chosen = splits.rbegin()->first;
  Lines others;
  for (const auto& [name, files] : splits) {
    if (name != chosen && !name.empty()) others.push_back("--split " + name);
  }
  if (!wanted.empty() && (chosen.empty() || !splits.contains(chosen))) {
    throw SpecError(fmt::format("there is no split \"{}\"{}{}", wanted,
                                others.empty() ? ", nor any other" : "; use ",
                                fmt::join(others, " or ")));
  }
  if (others.empty()) return chosen;
  const std::string note =
      fmt::format("This draft is of the split {} alone. `infer` drafts the others with {}.", chosen,
                  fmt::join(others, " and "));
  PrintNote(note);
  lines.push_back("# " + note);
  return chosen;
}

void AddFields(const Pairing& pairing, Reader& reader, Lines& lines, Lines& augment) {
  const std::vector<std::string> axes = NameImageAxes(pairing.families, reader);
  std::vector<FieldDraft> drafts;
  std::vector<bool> sharing_size;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    std::ranges::move(DraftFields(pairing.families[i], axes.size() == 1, axes[i], reader),
                      std::back_inserter(drafts));
    sharing_size.resize(drafts.size(), axes[i] == "H, W");
  }
  augment = DraftRoles(drafts, sharing_size);
  for (const FieldDraft& draft : drafts) {
    const bool plain = draft.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
                           std::string::npos &&
                       draft.name != "null";
    lines.push_back(fmt::format("  {}:", plain ? draft.name : YamlText(draft.name)));
    for (const std::string& line : draft.lines) lines.push_back("    " + line);
  }
}

void AddLeftovers(const Pairing& pairing, std::vector<std::string>& lines) {
  if (pairing.others.empty()) return;
  std::map<std::string, std::string> kinds;
  for (const FileName* file : pairing.others)
    kinds.emplace((file->folders.empty() ? "" : file->folders[0]) + Lower(file->extension),
                  file->path);
  std::set<std::string> examples;
  for (const auto& [kind, path] : kinds) examples.insert(path);
  lines.insert(lines.end(),
               {"",
                fmt::format("# No field takes {}, such as {}",
                            Count(std::ssize(pairing.others), "other file"), Examples(examples)),
                "# Files that share no names can be paired by a table: `samples: table.csv`."});
}

}  // namespace

int RunInfer(const std::string& folder, const std::string& split) {
  if (!IsRemote(folder) && !std::filesystem::is_directory(folder))
    throw SpecError(fmt::format("{}: there is no such folder", folder));
  const std::string root = IsRemote(folder) ? folder : std::filesystem::canonical(folder).string();
  // The field matches no member, so repeated names are no error here.
  Spec spec{.root = root, .fields = {{.name = "none", .path = "."}}};
  Validate(spec);
  std::shared_ptr<FileSystem> file_system = Storage(spec, {}).file_system;
  FileSelection selection = SelectFiles(file_system, root);
  if (selection.files.empty())
    throw SpecError(fmt::format("{} holds no files, other than hidden ones", folder));
  Lines lines = {"",
                 "# Look over the guesses. Checks in comments are suggestions, from a few files."};
  auto splits = DivideIntoSplits(selection.files);
  const bool divided = splits.size() > 1;
  // Where the shards' names show no splits, their members' may.
  std::string chosen = divided ? ChooseSplit(splits, split, lines) : "";
  const std::string shards = ChooseShards(splits.at(chosen), spec);
  if (!shards.empty()) {
    file_system = Storage(spec, {}).file_system;
    selection = SelectFiles(file_system, root);
    if (selection.files.empty())
      throw SpecError(fmt::format("the shards in {} hold no files", folder));
    splits =
        divided ? decltype(splits){{chosen, selection.files}} : DivideIntoSplits(selection.files);
  }
  if (!divided) chosen = ChooseSplit(splits, split, lines);
  const Pairing pairing = PairFiles(splits.at(chosen));

  const bool sampled = std::ssize(selection.files) < selection.total;
  lines[0] =
      fmt::format("# A draft by `sureload infer`: {} among {}{}.", Count(pairing.samples, "sample"),
                  Count(std::ssize(selection.files), "file"),
                  sampled ? fmt::format(", chosen from {}", selection.total) : "");
  lines.push_back("root: " + YamlText(root));
  if (!shards.empty()) {
    lines.insert(lines.end(),
                 {"shards: " + YamlText(shards) + "  # the counts are of the first few",
                  "# If members of different shards share names, start each path with {shard}/"});
  }
  // Shards that share their members' names need a manifest each.
  const std::string name = LabelOf(spec) + (shards.empty() || chosen.empty() ? "" : "-" + chosen);
  lines.insert(lines.end(), {"manifest: " + YamlText(name + ".manifest") +
                                 "  # `sureload index` writes it beside this spec",
                             "require_manifest: false  # remove this line once it has",
                             "# exclude: bad.txt  # from `sureload log --exclude-list`"});
  if (const auto omissions =
          shards.empty() ? List(pairing, root).ListingRefusals() : std::vector<Refusal>();
      !omissions.empty()) {
    for (const Refusal& omission : omissions) lines.push_back("# " + omission.cause);
    lines.emplace_back("listing: found  # guess: those files are strays");
  }
  lines.insert(lines.end(), {"", "fields:"});
  Reader reader({file_system, root});
  Lines augment;
  AddFields(pairing, reader, lines, augment);
  // The first few shards need not hold every class.
  AddFolderField(
      pairing, shards.empty() && HasClasses(pairing) ? ClassesOfAll(splits, root) : Lines(), lines);
  lines.insert(lines.end(), augment.begin(), augment.end());
  lines.insert(
      lines.end(),
      {"", "# policy:",
       "#   on_bad: replace  # or skip, or fail; a loader that goes in order fails by default",
       "#   rules: [{reason: non_finite, action: drop_rows}]  # may name a `field`",
       "#   budget: {fraction: 0.05, window: 1000}  # more rejections than that stop the run"});
  AddLeftovers(pairing, lines);
  for (const std::string& line : lines) PrintLine(PrintableLine(line));
  return kExitFine;
}

}  // namespace sureload
