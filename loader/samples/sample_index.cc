#include "loader/samples/sample_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <system_error>

#include "loader/samples/stripped_zeros.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {

std::vector<std::string> SampleIndex::WantedColumns(const Spec& spec) {
  std::vector<std::string> wanted;
  for (const Field& field : spec.fields) {
    for (const std::string& name : Source::Placeholders(field)) {
      if (std::ranges::count(wanted, name) == 0) wanted.push_back(name);
    }
  }
  return wanted;
}

SampleIndex::SampleIndex(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                         Listing listing, std::optional<Table> rows) {
  if (!rows && !spec.samples.empty()) {
    rows = ReadTable(spec.samples, WantedColumns(spec), spec.encoding);
    const TableFiles files{spec, file_system, listing.manifest, *rows};
    notes_ = RestoreZeros(files);
    if (auto warning = CheckEncoding(files)) found_.warnings.push_back(*warning);
  }
  const Table& table = found_.table;
  if (rows) {
    found_.table = std::move(*rows);
    found_.rows.resize(table.rows);
    std::iota(found_.rows.begin(), found_.rows.end(), 0);
    if (table.Find("name") >= 0) name_columns_ = {table.Find("name")};
  } else {
    found_ = Discover(spec, file_system, listing);
    if (!listing.scan) {
      notes_.push_back(
          fmt::format("listing {} from {}; files added since it was indexed are not seen",
                      Count(size(), "sample"), spec.manifest));
    }
  }
  const bool named = !name_columns_.empty();
  for (const Field& field : spec.fields) {
    if (!sources_.emplace_back(spec, field, table, found_.rows).reads_files() || named) continue;
    // Lists, and the files of a table's later fields, would only make names long.
    if (!table.source.empty() && (!name_columns_.empty() || field.path.empty())) continue;
    for (const std::string& name : Source::Placeholders(field)) {
      if (std::ranges::count(name_columns_, table.Find(name)) == 0)
        name_columns_.push_back(table.Find(name));
    }
  }
  for (const Source& source : sources_)
    std::ranges::copy(source.notes(), std::back_inserter(notes_));
  // A list where one path belongs is a mistake in the spec, best met before the run.
  for (const Source& source : sources_) {
    if (source.reads_files()) std::ignore = source.Paths(found_.rows.at(0));
  }
  if (listing.excluded) {
    excluded_.assign(listing.excluded->begin(), listing.excluded->end());
  } else if (!spec.exclude.empty()) {
    FindExcluded(spec);
  }
  if (excluded_.empty()) return;
  std::int64_t id = 0;
  std::erase_if(found_.rows,
                [&](std::uint32_t) { return std::ranges::binary_search(excluded_, id++); });
}

std::pair<std::string, std::int64_t> SampleIndex::ClassOf(std::int64_t id) const {
  const auto source =
      std::ranges::find_if(sources_, [](const Source& each) { return !each.classes().empty(); });
  if (source == sources_.end()) return {};
  std::call_once(counted_, [&] { class_sizes_ = source->CountClasses(found_.rows); });
  const auto label = source->Value(found_.rows.at(id));
  if (!label.ok()) return {};
  const std::int64_t index = label.value().values<std::int64_t>()[0];
  return {source->classes()[index], class_sizes_[index]};
}

void SampleIndex::AppendName(std::uint32_t row, std::string& name) const {
  const std::size_t start = name.size();
  for (const int column : name_columns_) {
    if (name.size() > start) name += '/';
    name += found_.table.columns[column].cells[row];
  }
  if (name.size() == start) name += std::to_string(row);
}

std::string SampleIndex::RowName(std::uint32_t row) const {
  std::string name;
  AppendName(row, name);
  return found_.table.source.empty() ? name : NormalizePath(name);
}

std::string SampleIndex::Fingerprint() const {
  Hasher hasher;
  std::string names;
  for (const std::uint32_t row : found_.rows) {
    AppendName(row, names);
    names += '\0';
    if (names.size() > 65536) hasher.Add(std::exchange(names, {}));
  }
  hasher.Add(names);
  return Hex(hasher.digest());
}

Result<std::vector<std::string>> SampleIndex::Paths(std::size_t field, std::int64_t id) const {
  auto paths = sources_[field].Paths(found_.rows[id]);
  if (!paths.ok() || found_.spellings.empty()) return paths;
  for (std::string& path : paths.value()) {
    if (const auto other = found_.spellings.find(path); other != found_.spellings.end())
      path = other->second;
  }
  return paths;
}

std::vector<std::string> SampleIndex::Files(std::int64_t id) const {
  std::vector<std::string> all;
  for (std::size_t field = 0; field < sources_.size(); ++field) {
    if (!sources_[field].reads_files()) continue;
    if (const auto paths = Paths(field, id); paths.ok())
      all.insert(all.end(), paths.value().begin(), paths.value().end());
  }
  return all;
}

void SampleIndex::FindExcluded(const Spec& spec) {
  const std::string root = NormalizePath(spec.root + "/");
  const auto relative = [&](std::string_view entry) {
    const std::string path = NormalizePath(entry);
    return path.starts_with(root) ? path.substr(root.size()) : path;
  };
  // Whether each entry has matched.
  std::unordered_map<std::string, bool> entries;
  for (const std::string& line : ReadListFile(spec.exclude, "exclude list"))
    entries.emplace(relative(UnquoteEntry(line)), false);
  const auto listed = [&](std::string_view text) {
    const auto entry = entries.find(relative(text));
    if (entry != entries.end()) entry->second = true;
    return entry != entries.end();
  };
  for (std::int64_t id = 0; id < size(); ++id) {
    const bool named = listed(Name(id));
    if (std::ranges::count_if(Files(id), listed) > 0 || named) excluded_.push_back(id);
  }
  if (std::ssize(excluded_) == size())
    FailAt(spec.origin, "exclude", fmt::format("{} excludes every sample", spec.exclude));
  std::string note =
      fmt::format("{} excludes {}", spec.exclude, Count(std::ssize(excluded_), "sample"));
  std::erase_if(entries, [](const auto& entry) { return entry.second; });
  if (!entries.empty()) {
    note +=
        fmt::format("; no sample or file matches {}, such as \"{}\"",
                    Count(std::ssize(entries), "line"), std::ranges::min_element(entries)->first);
  }
  notes_.push_back(note);
}

}  // namespace sureload
