#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "loader/pipeline/stages/field_verdict.h"
#include "loader/transforms/transformer.h"

// The way from a sample's bytes to its fields' values. Each stage reports its faults to the field's
// verdict, and does what that decides. A rejected field drops out and the others go on, so that
// `check` can name every fault.

namespace sureload {

/// One file of a field, or its value from the table.
struct Part {
  /// An index into Sample::files.
  std::optional<std::size_t> file;
  Array array;
  /// Set if `array` holds only what the transforms will read.
  std::optional<PartialImage> partial;
  /// What `augment` has yet to do to its pixels, in one pass with the field's own steps.
  std::optional<Motion> motion;
  /// Empty unless a repair dropped rows. Then, for each row that was decoded, whether it is left.
  std::vector<bool> rows_left;
  /// Its values have passed the field's checks.
  bool checked = false;
  /// The field's steps that `array` has been through.
  Progress progress;
  Traits traits;

  /// These two are as it was decoded.
  [[nodiscard]] const Shape& shape() const {
    if (progress.steps > 0) return progress.decoded.shape;
    return partial ? partial->shape : array.shape();
  }
  [[nodiscard]] DType dtype() const {
    return progress.steps > 0 ? progress.decoded.dtype : array.dtype();
  }
};

/// A part that is missing, and that the policy fills in.
struct Absence {
  /// Its place among the field's parts, where an array of no bytes holds it.
  std::size_t part = 0;
  Fault fault;
  double fill = 0;
};

struct DecodedField {
  /// Without those that were rejected.
  std::vector<Part> parts;
  std::vector<Absence> absences;

  [[nodiscard]] bool IsAbsent(const Part& part) const;
};

struct DecodedSample {
  std::vector<DecodedField> fields;
};

/// A field that has passed its checks, or has been mended.
struct CheckedField {
  std::size_t index = 0;
  std::vector<Part> parts;
  /// Set if a check had to join the parts.
  std::optional<FieldValue> joined;
  /// No value is NaN or infinite, so a step that makes one is at fault.
  bool finite = false;
};

/// It refers to no file's bytes but through its arrays, and nothing in it is still to be decided.
struct CheckedSample {
  /// Those that passed, in the order in which they were checked.
  std::vector<CheckedField> fields;
};

/// Decodes each file once for the fields that share it, and notes in `sample` how far it got.
DecodedSample DecodeStage(const Dataset& dataset, Sample& sample, std::span<FieldVerdict> verdicts);

/// Holds a sample's files against each other, its annotations and the other samples: it turns
/// photos to fit their labels, and reports sizes, affines and rates that do not agree.
void AgreementStage(const Dataset& dataset, Sample& sample, DecodedSample& decoded,
                    std::span<FieldVerdict> verdicts);

/// The order in which fields are checked. One with a part to fill in takes the sizes of its named
/// axes from the others, so it goes last.
std::vector<std::size_t> CheckOrder(const DecodedSample& decoded);
/// Fills in, checks and repairs.
CheckedSample CheckStage(const Dataset& dataset, DecodedSample decoded,
                         std::span<FieldVerdict> verdicts);

/// Completes the entries that the decode stage began for the cache. It does their fields' leading
/// steps, which the transform stage then need not.
void CacheStage(const Dataset& dataset, CheckedSample& checked, Sample& sample);

/// Checks the fields by their roles, and draws `augment` for the sample `key`. Coordinates are
/// moved at once, and pixels by the next stage.
CheckedSample AugmentStage(const Dataset& dataset, CheckedSample checked, std::uint64_t key,
                           std::span<FieldVerdict> verdicts);

/// Transforms and joins each field, and gives `sample` the values that can be batched.
void TransformStage(const Dataset& dataset, CheckedSample checked, Sample& sample,
                    std::span<FieldVerdict> verdicts);

}  // namespace sureload
