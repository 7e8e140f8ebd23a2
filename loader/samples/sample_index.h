#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/io/manifest.h"
#include "loader/policy/losses.h"
#include "loader/policy/plan.h"
#include "loader/samples/discover.h"
#include "loader/samples/source.h"

namespace sureload {

/// The dataset's samples by id, after `include`, `split` and `exclude`. Const use is thread-safe.
/// The processes of a machine share one copy of a large one, if it comes from a manifest or a
/// table's file.
class SampleIndex {
 public:
  /// Takes them from `rows`, else from the spec's table, else from `listing`.
  /// Throws SpecError. `spec` must outlive it.
  SampleIndex(const Spec& spec, const std::shared_ptr<FileSystem>& file_system, Listing listing,
              std::optional<Table> rows);
  SampleIndex(const SampleIndex&) = delete;
  SampleIndex& operator=(const SampleIndex&) = delete;

  [[nodiscard]] std::int64_t size() const { return std::ssize(rows_); }
  [[nodiscard]] bool found_by_listing() const { return table_.source.empty(); }
  [[nodiscard]] std::string Name(std::int64_t id) const { return RowName(RowOf(id)); }
  /// Null unless the spec has `weights`.
  [[nodiscard]] Odds odds() const { return odds_; }
  /// Changes if the samples' names, order or weights do.
  [[nodiscard]] std::string Fingerprint() const;

  [[nodiscard]] const Source& source(std::size_t field) const { return sources_[field]; }
  [[nodiscard]] Result<std::vector<std::string>> Paths(std::size_t field, std::int64_t id) const {
    return RowPaths(field, rows_[id]);
  }
  /// The files of all fields, as far as they have names.
  [[nodiscard]] std::vector<std::string> Files(std::int64_t id) const {
    return RowFiles(rows_[id]);
  }
  [[nodiscard]] Result<Array> Value(std::size_t field, std::int64_t id) const {
    return sources_[field].Value(rows_[id]);
  }

  /// The sample's class in each `class` field that has one for it.
  [[nodiscard]] std::vector<SampleClass> ClassesOf(std::int64_t id) const;
  /// The next sample from `id` on that is in the class, or size().
  [[nodiscard]] std::int64_t NextIn(const SampleClass& of, std::int64_t id) const;
  /// The ids that the excluded samples would have had without `exclude`.
  [[nodiscard]] const std::vector<std::int64_t>& excluded() const { return excluded_; }

  /// What the user should be told about how the samples were found.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  /// Of files and annotations that may be meant as samples, and give none.
  [[nodiscard]] const std::vector<Refusal>& omissions() const { return omissions_; }
  /// Of classes, held-out samples and text that would come out wrong.
  [[nodiscard]] const std::vector<Refusal>& refusals() const { return refusals_; }
  /// The height and width that COCO annotations give the sample's image, if they do.
  [[nodiscard]] std::optional<std::pair<std::int64_t, std::int64_t>> AnnotatedSize(
      std::int64_t id) const;

 private:
  void Build(const Spec& spec, const std::shared_ptr<FileSystem>& file_system, Listing listing,
             std::optional<Table> rows);
  void Take(Discovery found);
  void Transfer(const Spec& spec, Snapshot& snapshot);
  [[nodiscard]] std::uint32_t RowOf(std::int64_t id) const;
  void AppendName(std::uint32_t row, std::string& name) const;
  [[nodiscard]] std::string RowName(std::uint32_t row) const;
  void FindNameColumns(const Spec& spec, std::size_t own_columns);
  void KeepIncluded(const Spec& spec, std::size_t own_columns);
  void KeepPart(const Spec& spec, std::size_t own_columns);
  /// `all` are the rows before `include` and `split`, since their parts may share one list.
  void FindExcluded(const Spec& spec, std::span<const std::uint32_t> all);
  [[nodiscard]] std::vector<std::string> RowFiles(std::uint32_t row,
                                                  std::size_t columns = SIZE_MAX) const;
  [[nodiscard]] Result<std::vector<std::string>> RowPaths(std::size_t field, std::uint32_t row,
                                                          std::size_t columns = SIZE_MAX) const;

  // These four are as in Discovery. The spellings are pairs, in the order of their first halves.
  Table table_;
  Flat<std::uint32_t> rows_;
  StringTable spellings_;
  std::vector<Refusal> omissions_;
  // Known beforehand if the index is shared.
  std::string fingerprint_;
  std::vector<int> name_columns_;
  std::vector<Source> sources_;
  std::vector<std::string> notes_;
  std::vector<Refusal> refusals_;
  std::vector<std::int64_t> excluded_;
  std::shared_ptr<Flat<double>> odds_;
  // Counted at the first fault, since most runs have none.
  mutable std::once_flag counted_;
  mutable std::vector<std::vector<std::int64_t>> class_sizes_;
};

}  // namespace sureload
