#include "tools/command/infer/pairing.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "loader/syntax/pattern.h"
#include "tools/command/infer/splits.h"
#include "values/text.h"

namespace sureload {
namespace {

using Files = std::vector<const FileName*>;

// A name's levels are its folders, and then these. Each is a literal of its family, or varies.
enum Tail : std::uint8_t { kExtension, kSuffix, kPrefix, kTails };

struct Group {
  Files files;
  std::vector<std::optional<std::string>> literals;
  // The literals that set this group apart from another.
  std::vector<std::size_t> roles;
  std::unordered_set<std::string> keys;

  [[nodiscard]] std::size_t depth() const { return files[0]->folders.size(); }
  [[nodiscard]] const std::optional<std::string>& tail(Tail which) const {
    return literals[depth() + which];
  }
};

std::string Level(const FileName& file, std::size_t level) {
  if (level < file.folders.size()) return file.folders[level];
  const std::size_t tail = level - file.folders.size();
  if (tail == kExtension) return Lower(file.extension);
  return tail == kSuffix ? file.suffix : file.prefix;
}

std::map<std::string, Files> ByLevel(const Files& files, std::size_t level) {
  std::map<std::string, Files> groups;
  for (const FileName* file : files) groups[Level(*file, level)].push_back(file);
  return groups;
}

auto Largest(const std::map<std::string, Files>& groups) {
  return std::ranges::max_element(groups, {},
                                  [](const auto& group) { return group.second.size(); });
}

std::string CommonestExtension(const Files& files) {
  const auto groups = ByLevel(files, files[0]->folders.size() + kExtension);
  return Largest(groups)->first;
}

bool NamesSplit(std::string_view name) { return !SplitNamedBy(name).empty(); }

std::string KindOf(const FileName& file) {
  return IsImageExtension(file.extension) ? "image" : Lower(file.extension);
}

// The folders but for one level.
std::string FoldersAround(const FileName& file, std::size_t level) {
  std::string folders;
  for (std::size_t i = 0; i < file.folders.size(); ++i)
    folders += (i == level ? "" : file.folders[i]) + "/";
  return folders;
}

// Whether a folder beside those holds partners of another kind, as image_2/ does beside calib/.
bool HasSiblingKind(const std::map<std::string, Files>& values, std::size_t level,
                    const Files& all) {
  const Files& largest = Largest(values)->second;
  if (level >= largest[0]->folders.size() || NamesSplit(values.begin()->first)) return false;
  std::unordered_set<std::string> samples;
  for (const FileName* file : largest) samples.insert(FoldersAround(*file, level) + file->core);
  const std::string kind = KindOf(*largest[0]);
  const auto partners = std::ranges::count_if(all, [&](const FileName* file) {
    return level < file->folders.size() && !values.contains(file->folders[level]) &&
           KindOf(*file) != kind && samples.contains(FoldersAround(*file, level) + file->core);
  });
  return 2 * partners > std::ssize(largest);
}

// Whether the level's values are parts of one sample, like rgb/ and depth/, and not sets of
// samples, like cat/ and dog/. Both may repeat file names, so that alone does not tell.
bool HoldsRoles(const std::map<std::string, Files>& values, std::size_t level, const Files& all) {
  constexpr std::size_t kMostRoles = 16;
  const auto largest = Largest(values);
  const std::size_t depth = largest->second[0]->folders.size();
  std::unordered_set<std::string_view> cores;
  for (const FileName* file : largest->second) cores.insert(file->core);
  const std::string extension = CommonestExtension(largest->second);
  std::size_t major = 0;
  std::size_t named = 0;
  bool paired = false;
  bool other_kind = level == depth + kSuffix;
  for (const auto& [value, files] : values) {
    if (10 * files.size() < largest->second.size()) continue;
    ++major;
    named += NamesRole(value) ? 1 : 0;
    if (value == largest->first) continue;
    const auto shared = std::ranges::count_if(
        files, [&](const FileName* file) { return cores.contains(file->core); });
    paired |= 2 * shared > std::ssize(files);
    other_kind |= CommonestExtension(files) != extension;
  }
  if (major == 1) return level < depth && named == 1;
  return major <= kMostRoles && paired &&
         (other_kind || named == major || HasSiblingKind(values, level, all));
}

void Divide(Group group, const Files& all, std::vector<Group>& leaves) {
  const std::size_t level = group.literals.size();
  if (level == group.depth() + kTails) {
    leaves.push_back(std::move(group));
    return;
  }
  auto values = ByLevel(group.files, level);
  const auto largest = Largest(values);
  if (values.size() > 1 && HoldsRoles(values, level, all)) {
    for (auto& [value, files] : values) {
      Group part{std::move(files), group.literals, group.roles};
      part.literals.emplace_back(value);
      part.roles.push_back(level);
      Divide(std::move(part), all, leaves);
    }
    return;
  }
  const bool affix = level > group.depth() + kExtension;
  const bool literal =
      values.size() == 1 || (affix && 10 * largest->second.size() >= 9 * group.files.size());
  group.literals.push_back(literal ? std::optional(largest->first) : std::nullopt);
  Divide(std::move(group), all, leaves);
}

void FindKeys(Group& group) {
  for (const FileName* file : group.files) {
    std::string key;
    for (std::size_t level = 0; level < group.depth(); ++level)
      key += group.literals[level] ? "" : file->folders[level] + "/";
    key += (group.tail(kPrefix) ? "" : file->prefix) + file->core +
           (group.tail(kSuffix) ? "" : file->suffix);
    group.keys.insert(std::move(key));
  }
}

// The groups that share their samples and between them hold the most files.
std::vector<Group*> LargestCluster(std::vector<Group>& groups) {
  constexpr std::size_t kMostAnchors = 32;
  std::ranges::stable_sort(groups, std::greater<>(),
                           [](const Group& group) { return group.files.size(); });
  std::vector<Group*> best;
  std::pair<std::size_t, bool> best_score;
  for (const Group& anchor : std::span(groups).first(std::min(groups.size(), kMostAnchors))) {
    std::vector<Group*> cluster;
    std::pair<std::size_t, bool> score = {0, NamesDecodableFile(anchor.files[0]->path)};
    for (Group& group : groups) {
      const auto shared = std::ranges::count_if(
          group.keys, [&](const std::string& key) { return anchor.keys.contains(key); });
      if (2 * shared <= std::max(std::ssize(anchor.keys), std::ssize(group.keys))) continue;
      cluster.push_back(&group);
      score.first += group.files.size();
    }
    // Many files that go together are the dataset, even beside more files that were made from it.
    if (cluster.size() >= 3) score.first *= 3;
    if (score > best_score) std::tie(best, best_score) = std::pair(cluster, score);
  }
  // Photos are what people look for first.
  std::ranges::stable_sort(best, {}, [](const Group* group) {
    const std::string extension = CommonestExtension(group->files);
    return std::tuple(!extension.starts_with(".jp"), !IsImageExtension(extension), extension);
  });
  return best;
}

std::vector<Placeholder> NamePlaceholders(const Group& group) {
  std::vector<Placeholder> placeholders;
  for (std::size_t level = 0; level < group.depth(); ++level) {
    if (group.literals[level]) continue;
    Placeholder& placeholder = placeholders.emplace_back();
    for (const FileName* file : group.files) placeholder.values.insert(file->folders[level]);
    placeholder.name =
        placeholders.size() == 1 ? "folder" : "folder" + std::to_string(placeholders.size());
  }
  return placeholders;
}

// The pattern up to its extension. An affix that all fields share may as well be part of the name.
std::string PatternOf(const Group& group, const std::vector<Group*>& cluster,
                      const std::vector<Placeholder>& placeholders) {
  std::string pattern;
  std::size_t next = 0;
  for (std::size_t level = 0; level < group.depth(); ++level)
    pattern += (group.literals[level] ? Pattern::Literal(*group.literals[level])
                                      : "{" + placeholders.at(next++).name + "}") +
               "/";
  const auto affix = [&](Tail which) {
    const bool role = std::ranges::count(group.roles, group.depth() + which) > 0;
    const bool shared = std::ranges::all_of(
        cluster, [&](const Group* other) { return other->tail(which) == group.tail(which); });
    const bool split = NamesSplit(group.tail(which).value_or(""));
    return shared && !role && !split ? "" : Pattern::Literal(group.tail(which).value_or(""));
  };
  return pattern + affix(kPrefix) + "{name}" + affix(kSuffix);
}

std::string FieldName(const Group& group, const std::string& extension,
                      std::set<std::string>& taken) {
  std::string name;
  for (std::size_t level = 0; level < group.literals.size(); ++level) {
    const bool role = std::ranges::count(group.roles, level) > 0;
    const std::string literal = group.literals[level].value_or("");
    if (level != group.depth() + kExtension &&
        (role || NamesRole(literal) ||
         (level + 1 == group.depth() && level > 0 && !NamesSplit(literal))))
      name += "_" + literal;
  }
  const auto clean = [](const std::string& text) {
    std::string word;
    for (const unsigned char c : Lower(text)) {
      if (std::isalnum(c) != 0 || (!word.empty() && word.back() != '_'))
        word += std::isalnum(c) != 0 ? static_cast<char>(c) : '_';
    }
    return word.ends_with('_') ? word.substr(0, word.size() - 1) : word;
  };
  name = clean(name);
  if (name.empty()) name = IsImageExtension(extension) ? "image" : clean(extension);
  if (name.empty()) name = "data";
  if (taken.contains(name)) name = clean(name + extension);
  while (!taken.insert(name).second) name += "2";
  return name;
}

}  // namespace

Pairing PairFiles(const std::vector<FileName>& files) {
  std::map<std::pair<std::size_t, std::string>, Files> kinds;
  Files all;
  for (const FileName& file : files) all.push_back(&file);
  for (const FileName* file : all) kinds[{file->folders.size(), KindOf(*file)}].push_back(file);
  std::vector<Group> groups;
  for (auto& [kind, members] : kinds) Divide({std::move(members)}, all, groups);
  std::ranges::for_each(groups, FindKeys);
  const std::vector<Group*> cluster = LargestCluster(groups);

  Pairing pairing{.placeholders = NamePlaceholders(*cluster[0])};
  std::unordered_set<std::string> samples;
  for (const Group* group : cluster) samples.insert(group->keys.begin(), group->keys.end());
  pairing.samples = std::ssize(samples);
  std::set<std::string> taken;
  std::vector<std::string_view> values;
  bool open_extension = false;
  for (const Group* group : cluster) {
    const auto extensions = ByLevel(group->files, group->depth() + kExtension);
    const auto& [extension, usual] = *Largest(extensions);
    const std::string start = PatternOf(*group, cluster, pairing.placeholders);
    const Pattern any(start + ".{ext}");
    const bool mixed = usual.size() < group->files.size() &&
                       (cluster.size() == 1 || 10 * usual.size() < 9 * group->files.size());
    const bool open =
        mixed && !open_extension && std::ranges::none_of(files, [&](const FileName& file) {
          return !IsImageExtension(file.extension) && any.Match(file.path, values);
        });
    open_extension |= open;
    pairing.families.push_back({FieldName(*group, extension, taken),
                                open ? any.text() : start + Pattern::Literal(usual[0]->extension),
                                extension, open ? group->files : usual,
                                pairing.samples - std::ssize(open ? group->files : usual)});
  }
  std::vector<Pattern> patterns;
  for (const Family& family : pairing.families) patterns.emplace_back(family.pattern);
  for (const FileName& file : files) {
    if (std::ranges::none_of(
            patterns, [&](const Pattern& pattern) { return pattern.Match(file.path, values); }))
      pairing.others.push_back(&file);
  }
  return pairing;
}

}  // namespace sureload
