#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "loader/policy/decide.h"

namespace sureload {

/// Puts the faults of one field of one sample to the policy, and keeps what was decided.
class FieldVerdict {
 public:
  /// An index into Sample::files; unset for a fault of the field as a whole.
  using Culprit = std::optional<std::size_t>;

  FieldVerdict(const Dataset& dataset, std::size_t field) : dataset_(dataset), field_(field) {}

  Decision Report(Fault fault, Culprit file, Remedies remedies = {});
  /// For a fault that has been decided.
  void Record(Fault fault, Culprit file, Action action);
  /// Has all files of a field read again, since any of them may have caused the fault.
  void Suspect(std::size_t field, const Fault& fault);

  [[nodiscard]] bool rejected() const { return rejected_; }
  /// Whether such a fault was kept or repaired; and whether it was kept.
  [[nodiscard]] bool Tolerated(Reason reason) const;
  [[nodiscard]] bool Kept(Reason reason) const;

  /// Adds the findings and the suspicions since the last call to the sample.
  void WriteTo(Sample& sample);

 private:
  struct Entry {
    Fault fault;
    Culprit file;
    /// Unset for a mere suspicion, which is of the files of `field`.
    std::optional<Action> action;
    std::size_t field = 0;
  };

  const Dataset& dataset_;
  std::size_t field_;
  std::vector<Entry> entries_;
  std::size_t written_ = 0;
  bool rejected_ = false;
};

}  // namespace sureload
