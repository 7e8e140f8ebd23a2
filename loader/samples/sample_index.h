#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/io/manifest.h"
#include "loader/policy/plan.h"
#include "loader/samples/discover.h"
#include "loader/samples/source.h"

namespace sureload {

/// The dataset's samples by id, after `include`, `split` and `exclude`. Const use is thread-safe.
class SampleIndex {
 public:
  /// Takes them from `rows`, else from the spec's table, else from `listing`.
  /// Throws SpecError. `spec` must outlive it.
  SampleIndex(const Spec& spec, const std::shared_ptr<FileSystem>& file_system, Listing listing,
              std::optional<Table> rows);
  SampleIndex(const SampleIndex&) = delete;
  SampleIndex& operator=(const SampleIndex&) = delete;

  [[nodiscard]] std::int64_t size() const { return std::ssize(found_.rows); }
  [[nodiscard]] bool found_by_listing() const { return found_.table.source.empty(); }
  [[nodiscard]] std::string Name(std::int64_t id) const { return RowName(found_.rows.at(id)); }
  /// Null unless the spec has `weights`.
  [[nodiscard]] const Odds& odds() const { return odds_; }
  /// Changes if the samples' names, order or weights do.
  [[nodiscard]] std::string Fingerprint() const;

  [[nodiscard]] const Source& source(std::size_t field) const { return sources_[field]; }
  [[nodiscard]] Result<std::vector<std::string>> Paths(std::size_t field, std::int64_t id) const {
    return RowPaths(field, found_.rows[id]);
  }
  /// The files of all fields, as far as they have names.
  [[nodiscard]] std::vector<std::string> Files(std::int64_t id) const {
    return RowFiles(found_.rows[id]);
  }
  [[nodiscard]] Result<Array> Value(std::size_t field, std::int64_t id) const {
    return sources_[field].Value(found_.rows[id]);
  }

  /// The sample's value of the first `class` field, and how many samples share it; or nothing.
  [[nodiscard]] std::pair<std::string, std::int64_t> ClassOf(std::int64_t id) const;
  /// The ids that the excluded samples would have had without `exclude`.
  [[nodiscard]] const std::vector<std::int64_t>& excluded() const { return excluded_; }

  /// What the user should be told about how the samples were found.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return found_.warnings; }

 private:
  void AppendName(std::uint32_t row, std::string& name) const;
  [[nodiscard]] std::string RowName(std::uint32_t row) const;
  void FindNameColumns(const Spec& spec, std::size_t own_columns);
  void KeepIncluded(const Spec& spec, std::size_t own_columns);
  void FindExcluded(const Spec& spec);
  [[nodiscard]] std::vector<std::string> RowFiles(std::uint32_t row,
                                                  std::size_t columns = SIZE_MAX) const;
  [[nodiscard]] Result<std::vector<std::string>> RowPaths(std::size_t field, std::uint32_t row,
                                                          std::size_t columns = SIZE_MAX) const;

  Discovery found_;
  std::vector<int> name_columns_;
  std::vector<Source> sources_;
  std::vector<std::string> notes_;
  std::vector<std::int64_t> excluded_;
  Odds odds_;
  // Counted at the first fault, since most runs have none.
  mutable std::once_flag counted_;
  mutable std::vector<std::int64_t> class_sizes_;
};

}  // namespace sureload
