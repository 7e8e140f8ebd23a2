#include "loader/samples/sample_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>
#include <system_error>

#include "loader/samples/coco.h"
#include "loader/samples/name_list.h"
#include "loader/samples/sampling.h"
#include "loader/samples/stripped_zeros.h"
#include "loader/samples/windows.h"
#include "loader/spec/describe.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {

namespace {

// All that the index depends on. Empty if it is not to be shared: a listing of the storage, for
// one, may be out of date by the time that another process wants it.
std::string SharingKey(const Spec& spec, const Listing& listing) {
  const std::string manifest = listing.manifest != nullptr ? listing.manifest->identity() : "";
  const bool large =
      spec.samples.empty() ? !listing.scan && !manifest.empty() : IsWorthSharing(spec.samples);
  if (!large || !listing.gone.empty() || listing.excluded) return "";
  std::string key = fmt::format("index {} {} {} {}", manifest, listing.scan, listing.keep_ends,
                                KeyOfDescription(Describe(spec)));
  for (const std::string& file : {spec.manifest, spec.samples, spec.include, spec.exclude}) {
    const std::string identity = file.empty() ? "none" : IdentityOfFile(file);
    if (identity.empty()) return "";
    key += '\n' + identity;
  }
  return key;
}

}  // namespace

SampleIndex::SampleIndex(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                         Listing listing, std::optional<Table> rows) {
  const std::string key = rows ? "" : SharingKey(spec, listing);
  if (key.empty()) {
    Build(spec, file_system, listing, std::move(rows));
    return;
  }
  const auto build = [&] {
    Build(spec, file_system, listing, std::nullopt);
    fingerprint_ = Fingerprint();
  };
  BuildOnce(key, build, [&](Snapshot& snapshot) { Transfer(spec, snapshot); });
}

void SampleIndex::Transfer(const Spec& spec, Snapshot& snapshot) {
  snapshot(table_, rows_, spellings_, omissions_, refusals_, fingerprint_, name_columns_, notes_,
           excluded_);
  for (std::size_t field = 0; field < spec.fields.size(); ++field) {
    if (field == sources_.size()) sources_.emplace_back(spec, spec.fields[field], table_, "");
    snapshot(sources_[field]);
  }
  if (spec.weights.value.empty() && spec.weights.balance.empty()) return;
  if (!odds_) odds_ = std::make_shared<Flat<double>>();
  snapshot(*odds_);
}

void SampleIndex::Take(Discovery found) {
  table_ = std::move(found.table);
  rows_.edit() = std::move(found.rows);
  omissions_ = std::move(found.omissions);
  std::vector<std::pair<std::string_view, std::string_view>> spellings(found.spellings.begin(),
                                                                       found.spellings.end());
  std::ranges::sort(spellings);
  for (const auto& [expected, own] : spellings) {
    spellings_.Add(expected);
    spellings_.Add(own);
  }
}

std::uint32_t SampleIndex::RowOf(std::int64_t id) const {
  if (id < 0 || id >= size()) throw std::out_of_range("there is no such sample");
  return rows_[id];
}

void SampleIndex::Build(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                        Listing listing, std::optional<Table> rows) {
  if (!rows && spec.samples_kind == SamplesKind::kCoco) {
    rows = ReadCoco(spec.samples, spec.encoding, omissions_);
  } else if (!rows && !spec.samples.empty()) {
    const Placeholders placeholders(spec);
    rows = ReadTable(spec.samples, placeholders.plain, spec.encoding, placeholders.offsets);
    const TableFiles files{spec, file_system, listing.manifest, *rows};
    notes_ = RestoreZeros(files);
    if (auto refusal = CheckEncoding(files)) refusals_.push_back(*refusal);
  }
  const Table& table = table_;
  std::map<std::string, std::set<std::string>> class_folders;
  if (rows) {
    table_ = std::move(*rows);
    rows_.edit().resize(table.rows);
    std::iota(rows_.edit().begin(), rows_.edit().end(), 0);
    if (table.Find("name") >= 0) name_columns_ = {table.Find("name")};
  } else {
    Discovery found = Discover(spec, file_system, listing);
    class_folders = std::move(found.class_folders);
    if (found.added > 0)
      notes_.push_back(
          fmt::format("{} lacks {}, which cannot be verified until `sureload index` adds them",
                      spec.manifest, Count(found.added, "file")));
    Take(std::move(found));
    if (!listing.scan)
      notes_.push_back(fmt::format("listing {} from {}", Count(size(), "sample"), spec.manifest));
  }
  const std::size_t own_columns = table.columns.size();
  const std::vector<bool> leaves = AddWindows(spec, table_);
  // Classes are numbered before any choice of samples, so that all parts agree on them.
  for (const Field& field : spec.fields) {
    Source& source = sources_.emplace_back(spec, field, table, rows_);
    if (field.class_of.empty()) continue;
    if (const Pattern pattern(field.class_of); pattern.bare())
      source.AddClasses(class_folders[pattern.names()[0]]);
    if (auto twins = source.FindTwinClasses()) refusals_.push_back(std::move(*twins));
  }
  if (name_columns_.empty()) FindNameColumns(spec, own_columns);
  // A list where one path belongs is a mistake in the spec, best met before the run.
  for (const Source& source : sources_) {
    if (source.reads_files()) std::ignore = source.Paths(RowOf(0));
  }
  const std::vector<std::uint32_t> all =
      spec.exclude.empty() ? std::vector<std::uint32_t>() : rows_.edit();
  if (!spec.include.empty()) KeepIncluded(spec, own_columns);
  if (!leaves.empty() && !listing.keep_ends)
    std::erase_if(rows_.edit(), [&](std::uint32_t row) { return leaves[row]; });
  if (rows_.empty())
    FailAt(spec.origin, "fields", "no sequence is as long as the window that the offsets span");
  if (spec.split) KeepPart(spec, own_columns);
  if (listing.excluded) {
    excluded_.assign(listing.excluded->begin(), listing.excluded->end());
  } else if (!spec.exclude.empty()) {
    FindExcluded(spec, all);
  }
  std::int64_t id = 0;
  std::erase_if(rows_.edit(),
                [&](std::uint32_t) { return std::ranges::binary_search(excluded_, id++); });
  odds_ = SumWeights(spec, table, rows_.edit());
}

void SampleIndex::FindNameColumns(const Spec& spec, std::size_t own_columns) {
  const Table& table = table_;
  for (std::size_t i = 0; i < spec.fields.size(); ++i) {
    const Field& field = spec.fields[i];
    // Lists, and the files of a table's later fields, would only make names long.
    if (!sources_[i].reads_files() ||
        (!table.source.empty() && (!name_columns_.empty() || field.path.empty())))
      continue;
    for (const std::string& name : Source::Placeholders(field)) {
      const int column = table.Find(name);
      if (std::cmp_less(column, own_columns) && std::ranges::count(name_columns_, column) == 0)
        name_columns_.push_back(column);
    }
  }
}

std::vector<SampleClass> SampleIndex::ClassesOf(std::int64_t id) const {
  std::call_once(counted_, [&] {
    for (const Source& source : sources_)
      class_sizes_.push_back(source.classes().empty() ? std::vector<std::int64_t>()
                                                      : source.CountClasses(rows_));
  });
  std::vector<SampleClass> classes;
  for (std::size_t field = 0; field < sources_.size(); ++field) {
    const Source& source = sources_[field];
    if (source.classes().empty()) continue;
    const Result<Array> label = source.Value(RowOf(id));
    if (!label.ok()) continue;
    const std::int64_t number = label.value().values<std::int64_t>()[0];
    classes.push_back({source.name(), source.classes()[number], class_sizes_[field][number]});
  }
  return classes;
}

std::int64_t SampleIndex::NextIn(const SampleClass& of, std::int64_t id) const {
  const Source& source = *std::ranges::find(sources_, of.field, &Source::name);
  for (; id < size(); ++id) {
    const Result<Array> label = source.Value(RowOf(id));
    if (label.ok() && source.classes()[label.value().values<std::int64_t>()[0]] == of.name) break;
  }
  return id;
}

void SampleIndex::AppendName(std::uint32_t row, std::string& name) const {
  const std::size_t start = name.size();
  for (const int column : name_columns_) {
    if (name.size() > start) name += '/';
    name += table_.columns[column].cells[row];
  }
  if (name.size() == start) name += std::to_string(row);
}

std::string SampleIndex::RowName(std::uint32_t row) const {
  std::string name;
  AppendName(row, name);
  return table_.source.empty() ? name : NormalizePath(name, table_.backslash_separates);
}

std::string SampleIndex::Fingerprint() const {
  if (!fingerprint_.empty()) return fingerprint_;
  Hasher hasher;
  std::string names;
  for (const std::uint32_t row : rows_) {
    AppendName(row, names);
    names += '\0';
    if (names.size() > 65536) hasher.Add(std::exchange(names, {}));
  }
  hasher.Add(names);
  if (odds_) hasher.Add(std::as_bytes(std::span(*odds_)));
  return Hex(hasher.digest());
}

Result<std::vector<std::string>> SampleIndex::RowPaths(std::size_t field, std::uint32_t row,
                                                       std::size_t columns) const {
  auto paths = sources_[field].Paths(row, columns);
  if (!paths.ok() || spellings_.size() == 0) return paths;
  for (std::string& path : paths.value()) {
    std::size_t low = 0;
    for (std::size_t high = spellings_.size() / 2; low + 1 < high;) {
      const std::size_t middle = (low + high) / 2;
      (spellings_[2 * middle] <= path ? low : high) = middle;
    }
    if (spellings_[2 * low] == path) path = spellings_[2 * low + 1];
  }
  return paths;
}

std::vector<std::string> SampleIndex::RowFiles(std::uint32_t row, std::size_t columns) const {
  std::vector<std::string> all;
  for (std::size_t field = 0; field < sources_.size(); ++field) {
    if (!sources_[field].reads_files()) continue;
    if (const auto paths = RowPaths(field, row, columns); paths.ok())
      all.insert(all.end(), paths.value().begin(), paths.value().end());
  }
  return all;
}

// A neighbour's file does not bring a sample in.
void SampleIndex::KeepIncluded(const Spec& spec, std::size_t own_columns) {
  NameList list(spec.include, "include list", spec.root);
  const std::string example = Name(0);
  std::erase_if(rows_.edit(), [&](std::uint32_t row) {
    return !list.Lists(RowName(row), RowFiles(row, own_columns));
  });
  const std::string unmatched = list.DescribeUnmatched();
  if (rows_.empty()) {
    FailAt(spec.origin, "include",
           fmt::format("{} lists no sample{}; samples have names such as \"{}\"{}", spec.include,
                       unmatched.empty() ? "" : ": " + unmatched, example,
                       spec.manifest.empty()
                           ? ""
                           : ", and come from the manifest, which `sureload index` adds to"));
  }
  notes_.push_back(fmt::format("{} includes {}", spec.include, Count(size(), "sample")));
  if (!unmatched.empty())
    omissions_.push_back(
        {"include", fmt::format("{}: {}; samples have names such as \"{}\". Mend the list, or add "
                                "`listing: found` to go on without them",
                                spec.include, unmatched, example)});
}

void SampleIndex::KeepPart(const Spec& spec, std::size_t own_columns) {
  const std::vector<std::uint32_t> all = rows_.edit();
  ApplySplit(spec, table_, std::bind_front(&SampleIndex::RowName, this), rows_.edit());
  notes_.push_back(
      fmt::format("the split has {} of {}", Count(size(), "sample"), Count(std::ssize(all))));
  if (CutsSequence(spec, table_, own_columns, all, rows_)) {
    const std::string by = SequencePattern(spec, table_, own_columns);
    refusals_.push_back(
        {"split",
         fmt::format(
             "it cuts through sequences, so windows would bring held-out frames along; {}",
             by.empty()
                 ? "as there is only one, give each part an `include` list of its own instead"
                 : fmt::format("give it `by: \"{}\"`", by))});
  } else if (spec.split->by.empty() && name_columns_.empty() && size() < std::ssize(all)) {
    refusals_.push_back(
        {"split", fmt::format("the samples have no names, so it would go by row numbers, and one "
                              "row more or less would mix the parts; give it a column that stays "
                              "with each sample, as in `by: \"{{{}}}\"`",
                              table_.columns.empty() ? "id" : table_.columns[0].name)});
  }
}

std::optional<std::pair<std::int64_t, std::int64_t>> SampleIndex::AnnotatedSize(
    std::int64_t id) const {
  const auto side = [&](std::string_view name) -> std::int64_t {
    const int column = table_.Find(name);
    return column < 0 ? 0 : ParseInteger(table_.columns[column].cells[RowOf(id)]).value_or(0);
  };
  const std::pair sides = {side(kCocoHeight), side(kCocoWidth)};
  return sides.first > 0 && sides.second > 0 ? std::optional(sides) : std::nullopt;
}

void SampleIndex::FindExcluded(const Spec& spec, std::span<const std::uint32_t> all) {
  NameList list(spec.exclude, "exclude list", spec.root);
  for (std::int64_t id = 0; id < size(); ++id) {
    if (list.Lists(Name(id), Files(id))) excluded_.push_back(id);
  }
  for (const std::uint32_t row : all.first(std::ssize(all) > size() ? all.size() : 0))
    list.Lists(RowName(row), RowFiles(row));
  if (std::ssize(excluded_) == size())
    FailAt(spec.origin, "exclude", fmt::format("{} excludes every sample", spec.exclude));
  const std::string unmatched = list.DescribeUnmatched();
  notes_.push_back(fmt::format("{} excludes {}{}", spec.exclude,
                               Count(std::ssize(excluded_), "sample"),
                               unmatched.empty() ? "" : "; " + unmatched));
  if (list.matches_nothing()) {
    const std::vector<std::string> files = Files(0);
    refusals_.push_back(
        {"exclude",
         fmt::format("{} excludes nothing: {}. Write samples as \"{}\"{}; or remove `exclude` if "
                     "they have gone",
                     spec.exclude, unmatched, Name(0),
                     files.empty() ? "" : fmt::format(", or files as \"{}\"", files[0]))});
    return;
  }
  for (std::int64_t id = 0; id < size() && !unmatched.empty(); ++id) {
    const auto line = std::ranges::binary_search(excluded_, id)
                          ? std::nullopt
                          : list.FindNearMiss(Name(id), Files(id));
    if (!line) continue;
    refusals_.push_back(
        {"exclude", fmt::format("{} has \"{}\", which matches nothing; if it means the sample "
                                "\"{}\", write that, and otherwise remove it",
                                spec.exclude, *line, Name(id))});
    return;
  }
}

}  // namespace sureload
