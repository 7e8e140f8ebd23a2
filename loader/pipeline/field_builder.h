#pragma once

#include <optional>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "loader/policy/decide.h"
#include "loader/transforms/transformer.h"

namespace sureload {

/// Takes one field of one sample from bytes to a value that can be batched, and puts each fault on
/// the way to the policy. Writes the value, or the rejections, into the sample.
class FieldBuilder {
 public:
  FieldBuilder(const Dataset& dataset, Sample& sample, std::size_t index);

  void Decode();
  /// Whether the policy fills in a file that is missing.
  [[nodiscard]] bool needs_filling() const;
  /// Checks, repairs, transforms and joins the parts.
  void Finish(AxisSizes& sizes);

 private:
  /// One file of the field, or its value from the table.
  struct Part {
    Sample::FileState* file = nullptr;
    std::optional<Array> array;
    /// Set if `array` holds only what the transforms will read.
    std::optional<PartialImage> partial;
    /// Set if the part is missing and the policy fills it in.
    std::optional<Fault> absence;
    double fill = 0;

    [[nodiscard]] const Shape& shape() const { return partial ? partial->shape : array->shape(); }
  };

  Decision Handle(Fault fault, const Part* part, Remedies remedies);
  void Record(Fault fault, const Part* part, Action action);
  void Suspect(std::size_t field, const Fault& fault);
  void Accept(Part& part, Result<Array> result);
  void DecodeFile(Part& part);
  bool DecodePartly(Part& part);
  void FillIn(Part& part, const AxisSizes& sizes);
  void ShapeEmptyList(Array& array) const;
  std::optional<FieldValue> JoinParts();
  bool CheckForm(const FieldValue& value);
  /// Returns whether it changed the part.
  bool CheckAndRepair(Part& part);
  void CheckWhole(const FieldValue& value, AxisSizes& sizes);
  void TransformParts();
  void CheckBatchable(const FieldValue& value);

  const Dataset& dataset_;
  Sample& sample_;
  std::size_t index_;
  const Field& field_;
  Sample::FieldState& state_;
  std::vector<Part> parts_;
  bool rejected_ = false;
};

}  // namespace sureload
