#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loader/pipeline/column_evidence.h"
#include "loader/pipeline/dataset.h"
#include "loader/pipeline/field_evidence.h"

namespace sureload {

/// Finds the fields whose labels the spec's steps would blend, scramble or leave behind, going by
/// what the voters show each field to hold.
class RoleVotes {
 public:
  explicit RoleVotes(Dataset& dataset);

  /// Whether the spec has any step or repair that could do such harm.
  [[nodiscard]] bool wanted() const;

  void Add(const Sample& sample);
  /// At most one for each field. Gives the dataset its ties. Call it once, after the last Add.
  [[nodiscard]] std::vector<Refusal> Conclude();

 private:
  [[nodiscard]] const Chain& ChainAt(std::size_t index) const {
    return dataset_.plans[index].chain;
  }
  void SortFields();
  [[nodiscard]] bool IsTable(std::size_t index) const;
  [[nodiscard]] bool IsPicture(std::size_t index) const { return is_picture_[index]; }
  [[nodiscard]] bool IsLabels(std::size_t index) const;
  [[nodiscard]] bool MayLoseRows(std::size_t index) const;
  [[nodiscard]] bool MustMoveWith(std::size_t index, std::size_t other) const;
  [[nodiscard]] bool MovesWith(std::size_t index, std::size_t other) const;
  [[nodiscard]] bool CompareMoves(std::size_t index, std::size_t other) const;
  /// As the field's own steps get that voter's image.
  [[nodiscard]] std::optional<Sides> SidesBeforeSteps(std::size_t index, std::size_t voter) const;
  [[nodiscard]] std::string SuggestRole(std::size_t index) const;

  // Each gives a cause for refusing the field, or "".
  [[nodiscard]] std::string FindScrambledRows(std::size_t index) const;
  [[nodiscard]] std::string FindWrongAxes(std::size_t index) const;
  [[nodiscard]] std::string FindUnturnedVectors(std::size_t index) const;
  [[nodiscard]] std::string FindMisreadValues(std::size_t index) const;
  [[nodiscard]] std::string FindLostRows(std::size_t index) const;
  [[nodiscard]] std::string FindLackOfRole(std::size_t index) const;
  [[nodiscard]] std::string FindLeftPicture(std::size_t index) const;
  [[nodiscard]] std::string FindLeftRows(std::size_t index) const;
  [[nodiscard]] std::string FindBlending(std::size_t index) const;

  Dataset& dataset_;
  const std::vector<Field>& fields_;
  std::vector<FieldEvidence> evidence_;
  std::vector<ColumnEvidence> columns_;

  // SortFields fills these in, so that no question about one field has to go through all the
  // others.
  std::vector<std::size_t> picture_files_;
  std::vector<bool> is_picture_;
  // Pictures whose own steps move them, and fields that may lose rows.
  std::vector<std::size_t> moved_pictures_;
  std::vector<std::size_t> losers_of_rows_;
  std::optional<std::size_t> first_photo_;
  // For each picture, the first that has the same steps, role and sizes; and a list of those.
  std::vector<std::size_t> first_alike_;
  std::vector<std::size_t> distinct_pictures_;
  mutable std::map<std::pair<std::size_t, std::size_t>, bool> compared_moves_;
};

}  // namespace sureload
