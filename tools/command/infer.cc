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
#include "loader/spec/validate.h"
#include "loader/storage/storage.h"
#include "sureload/errors.h"
#include "tools/command/infer/field_draft.h"
#include "tools/command/infer/image_draft.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

struct Census {
  std::vector<FileName> files;
  std::int64_t total = 0;
};

// Of a large dataset it keeps a share, chosen by the core of the name so that partners stay
// together.
Census TakeCensus(const std::shared_ptr<FileSystem>& file_system, const std::string& root) {
  constexpr std::size_t kMostKept = 400'000;
  Census census;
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
        ++census.total;
        if (!dropped(file)) census.files.push_back(std::move(file));
        if (census.files.size() < kMostKept || mask > 0xff) return;
        mask = 2 * mask + 1;
        std::erase_if(census.files, dropped);
      });
  return census;
}

// Where most files are tar files, gives a pattern for those like the first, and a few to `spec`.
std::string ChooseShards(const Census& census, Spec& spec) {
  constexpr std::size_t kMostOpened = 2;
  std::vector<const FileName*> shards;
  for (const FileName& file : census.files) {
    if (file.extension == ".tar") shards.push_back(&file);
  }
  if (shards.empty() || 3 * shards.size() < census.files.size()) return "";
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

void AddFolderFields(const Pairing& pairing, std::vector<std::string>& lines) {
  for (const Placeholder& placeholder : pairing.placeholders) {
    if (placeholder.name == "split") {
      lines.push_back(fmt::format(
          "  # This takes all of {}. To take one, write its name in place of {{split}}.",
          Examples(placeholder.values)));
    } else if (&placeholder == &pairing.placeholders.back()) {
      const bool alone = pairing.families.size() == 1 && pairing.families[0].name != "label";
      lines.push_back(fmt::format("  {}: {{class: \"{{{}}}\"}}  # {} {}: {}",
                                  alone ? "label" : "# group", placeholder.name,
                                  alone ? "guess: the folders are" : "would number these",
                                  Count(std::ssize(placeholder.values), alone ? "class" : "folder"),
                                  Examples(placeholder.values)));
    }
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

int RunInfer(const std::string& folder) {
  if (!IsRemote(folder) && !std::filesystem::is_directory(folder))
    throw SpecError(fmt::format("{}: there is no such folder", folder));
  const std::string root = IsRemote(folder) ? folder : std::filesystem::canonical(folder).string();
  // The field matches no member, so repeated names are no error here.
  Spec spec{.root = root, .fields = {{.name = "none", .path = "."}}};
  Validate(spec);
  std::shared_ptr<FileSystem> file_system = Storage(spec, {}).file_system;
  Census census = TakeCensus(file_system, root);
  const std::string shards = ChooseShards(census, spec);
  if (!shards.empty()) {
    file_system = Storage(spec, {}).file_system;
    census = TakeCensus(file_system, root);
  }
  if (census.files.empty())
    throw SpecError(fmt::format("{} holds no files, other than hidden ones", folder));
  const Pairing pairing = PairFiles(census.files);
  const bool sampled = std::ssize(census.files) < census.total;
  std::vector<std::string> lines = {
      fmt::format("# A draft by `sureload infer`: {} among {}{}.", Count(pairing.samples, "sample"),
                  Count(std::ssize(census.files), "file"),
                  sampled ? fmt::format(", chosen from {}", census.total) : ""),
      "# Look over the guesses. Checks in comments are suggestions, from a few files.",
      "root: " + YamlText(root),
      "# manifest: data.manifest  # for checksums; `sureload index` then writes it",
      "# exclude: bad.txt  # from `sureload log --exclude-list`",
      "",
      "fields:"};
  if (!shards.empty()) {
    lines.insert(lines.begin() + 3,
                 {"shards: " + YamlText(shards) + "  # the counts are of the first few",
                  "# If members of different shards share names, start each path with {shard}/"});
  }
  Reader reader({file_system, root});
  const std::vector<std::string> axes = NameImageAxes(pairing.families, reader);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for (const FieldDraft& draft :
         DraftFields(pairing.families[i], axes.size() == 1, axes[i], reader)) {
      const bool plain = draft.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
                             std::string::npos &&
                         draft.name != "null";
      lines.push_back(fmt::format("  {}:", plain ? draft.name : YamlText(draft.name)));
      for (const std::string& line : draft.lines) lines.push_back("    " + line);
    }
  }
  AddFolderFields(pairing, lines);
  lines.insert(
      lines.end(),
      {"", "# policy:", "#   on_bad: replace  # or skip, or fail",
       "#   rules: [{reason: non_finite, action: drop_rows}]  # may name a `field`",
       "#   budget: {fraction: 0.05, window: 1000}  # more rejections than that stop the run"});
  AddLeftovers(pairing, lines);
  for (const std::string& line : lines) PrintLine(PrintableLine(line));
  return kExitFine;
}

}  // namespace sureload
