#include "loader/samples/sample_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <system_error>

#include "loader/samples/coco.h"
#include "loader/samples/name_list.h"
#include "loader/samples/sampling.h"
#include "loader/samples/stripped_zeros.h"
#include "loader/samples/windows.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {

SampleIndex::SampleIndex(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                         Listing listing, std::optional<Table> rows) {
  if (!rows && spec.coco) {
    rows = ReadCoco(spec.samples, found_.warnings);
  } else if (!rows && !spec.samples.empty()) {
    const Placeholders placeholders(spec);
    rows = ReadTable(spec.samples, placeholders.plain, spec.encoding, placeholders.offsets);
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
  const std::size_t own_columns = table.columns.size();
  const std::vector<bool> leaves = AddWindows(spec, found_.table);
  // Classes are numbered before any choice of samples, so that all parts agree on them.
  for (const Field& field : spec.fields) sources_.emplace_back(spec, field, table, found_.rows);
  if (name_columns_.empty()) FindNameColumns(spec, own_columns);
  for (const Source& source : sources_)
    std::ranges::copy(source.notes(), std::back_inserter(notes_));
  // A list where one path belongs is a mistake in the spec, best met before the run.
  for (const Source& source : sources_) {
    if (source.reads_files()) std::ignore = source.Paths(found_.rows.at(0));
  }
  if (!spec.include.empty()) KeepIncluded(spec, own_columns);
  if (!leaves.empty() && !listing.keep_ends)
    std::erase_if(found_.rows, [&](std::uint32_t row) { return leaves[row]; });
  if (found_.rows.empty())
    FailAt(spec.origin, "fields", "no sequence is as long as the window that the offsets span");
  if (!leaves.empty() && spec.split && spec.split->by.empty())
    found_.warnings.emplace_back(
        "windows reach into other parts of the split; split `by` the sequence to keep them apart");
  const std::int64_t before_split = size();
  ApplySplit(spec, table, std::bind_front(&SampleIndex::RowName, this), found_.rows);
  if (spec.split)
    notes_.push_back(fmt::format("the split has {} of {}", Count(size(), "sample"), before_split));
  if (listing.excluded) {
    excluded_.assign(listing.excluded->begin(), listing.excluded->end());
  } else if (!spec.exclude.empty()) {
    FindExcluded(spec);
  }
  std::int64_t id = 0;
  std::erase_if(found_.rows,
                [&](std::uint32_t) { return std::ranges::binary_search(excluded_, id++); });
  odds_ = SumWeights(spec, table, found_.rows);
}

void SampleIndex::FindNameColumns(const Spec& spec, std::size_t own_columns) {
  const Table& table = found_.table;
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
  if (odds_) hasher.Add(std::as_bytes(std::span(*odds_)));
  return Hex(hasher.digest());
}

Result<std::vector<std::string>> SampleIndex::RowPaths(std::size_t field, std::uint32_t row,
                                                       std::size_t columns) const {
  auto paths = sources_[field].Paths(row, columns);
  if (!paths.ok() || found_.spellings.empty()) return paths;
  for (std::string& path : paths.value()) {
    if (const auto other = found_.spellings.find(path); other != found_.spellings.end())
      path = other->second;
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
  std::erase_if(found_.rows, [&](std::uint32_t row) {
    return !list.Lists(RowName(row), RowFiles(row, own_columns));
  });
  const std::string unmatched = list.DescribeUnmatched();
  if (found_.rows.empty()) {
    FailAt(spec.origin, "include",
           fmt::format("{} lists no sample{}; samples have names such as \"{}\"{}", spec.include,
                       unmatched.empty() ? "" : ": " + unmatched, example,
                       spec.manifest.empty()
                           ? ""
                           : ", and come from the manifest, which `sureload index` adds to"));
  }
  notes_.push_back(fmt::format("{} includes {}", spec.include, Count(size(), "sample")));
  if (!unmatched.empty()) found_.warnings.push_back(fmt::format("{}: {}", spec.include, unmatched));
}

void SampleIndex::FindExcluded(const Spec& spec) {
  NameList list(spec.exclude, "exclude list", spec.root);
  for (std::int64_t id = 0; id < size(); ++id) {
    if (list.Lists(Name(id), Files(id))) excluded_.push_back(id);
  }
  if (std::ssize(excluded_) == size())
    FailAt(spec.origin, "exclude", fmt::format("{} excludes every sample", spec.exclude));
  const std::string unmatched = list.DescribeUnmatched();
  notes_.push_back(fmt::format("{} excludes {}{}", spec.exclude,
                               Count(std::ssize(excluded_), "sample"),
                               unmatched.empty() ? "" : "; " + unmatched));
}

}  // namespace sureload
