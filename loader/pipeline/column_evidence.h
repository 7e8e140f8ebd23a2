#pragma once

#include <cstdint>
#include <string>

#include "sureload/spec.h"

namespace sureload {

/// Holds the voters' boxes or keypoints against the `coordinates` that the spec leaves to defaults.
class ColumnEvidence {
 public:
  /// Both must outlive it.
  ColumnEvidence(const Spec& spec, const Field& field) : spec_(spec), field_(field) {}

  /// One voter's array, as it was decoded.
  void Add(const Array& rows);
  /// Why a default would misread them, and what to set; or "".
  [[nodiscard]] std::string FindMisreading() const;

 private:
  const Spec& spec_;
  const Field& field_;
  std::int64_t width_ = 0;
  std::int64_t rows_ = 0;
  // Whether each row could be a class's number and then a box; and that in shares of the image.
  bool class_first_ = true;
  bool shares_ = true;
  double largest_first_ = 0;
  double largest_fifth_ = 0;
  // Rows whose far corner lies before their near one, and the voters that have any.
  std::int64_t inverted_rows_ = 0;
  std::int64_t inverted_voters_ = 0;
};

}  // namespace sureload
