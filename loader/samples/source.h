#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "loader/io/snapshot.h"
#include "loader/samples/number_style.h"
#include "loader/samples/table.h"
#include "loader/syntax/mistake.h"
#include "loader/syntax/pattern.h"
#include "sureload/spec.h"

namespace sureload {

/// Turns a row of the table into one field's paths, or into its value. Const use is thread-safe.
class Source {
 public:
  /// Learns the classes, or the column's type, from `rows`. Throws SpecError. The spec, the field
  /// and the table must outlive it. Errors are about `key`, or else about the field.
  Source(const Spec& spec, const Field& field, const Table& table,
         std::span<const std::uint32_t> rows, const std::string& key = "");

  /// Learns nothing; Transfer must bring that.
  Source(const Spec& spec, const Field& field, const Table& table, const std::string& key);
  void Transfer(Snapshot& snapshot);

  /// The placeholders that a field uses.
  static std::vector<std::string> Placeholders(const Field& field);

  [[nodiscard]] const std::string& name() const { return field_->name; }
  [[nodiscard]] bool reads_files() const {
    return field_->value.empty() && field_->class_of.empty() && field_->matrix.empty();
  }
  /// A `missing` fault if a cell that they need is empty. Patterns that use more than the
  /// table's first `columns` are left out.
  [[nodiscard]] Result<std::vector<std::string>> Paths(std::size_t row,
                                                       std::size_t columns = SIZE_MAX) const;
  [[nodiscard]] Result<Array> Value(std::size_t row) const;
  [[nodiscard]] const std::vector<std::string>& classes() const { return classes_; }
  /// Gives these a number too, unless the spec lists the classes.
  void AddClasses(const std::set<std::string>& names);
  /// For two classes that are surely one, written in two ways.
  [[nodiscard]] std::optional<Refusal> FindTwinClasses() const;
  /// How many of `rows` each class has.
  [[nodiscard]] std::vector<std::int64_t> CountClasses(std::span<const std::uint32_t> rows) const;

 private:
  struct Bound {
    Pattern pattern;
    std::vector<int> columns;
  };

  [[nodiscard]] Result<std::vector<std::string>> Expand(const Bound& bound, std::size_t row) const;
  [[nodiscard]] Result<std::string> ExpandOne(std::size_t row) const;
  [[nodiscard]] Fault EmptyCell(int column, std::size_t row) const;
  [[nodiscard]] std::string AsJson(Cell cell) const;
  void NumberClasses();
  void LearnClasses(std::span<const std::uint32_t> rows);
  /// With `exact`, whole numbers get a type that holds them.
  void LearnType(std::span<const std::uint32_t> rows, bool exact);

  const Field* field_;
  const Table* table_;
  std::vector<Bound> patterns_;
  std::vector<std::string> classes_;
  std::map<std::string, std::int64_t, std::less<>> class_ids_;
  std::optional<DType> dtype_;
  NumberStyle style_;
};

}  // namespace sureload
