#include "loader/pipeline/column_evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "loader/spec/roles.h"
#include "loader/transforms/rows.h"
#include "values/elements.h"

namespace sureload {

void ColumnEvidence::Add(const Array& rows) {
  if ((field_.role != Role::kBoxes && field_.role != Role::kKeypoints) || rows.shape().empty() ||
      rows.size() == 0)
    return;
  width_ = rows.shape().back();
  const Result<Array> numbers = Convert(rows, DType::kFloat64);
  const std::vector<std::int64_t> columns = CoordinateColumns(field_);
  if (field_.role != Role::kBoxes || !numbers.ok() || width_ <= std::ranges::max(columns)) return;
  const bool corners = BoxFormatOf(spec_, field_) == BoxFormat::kXyxy;
  const std::int64_t inverted_before = inverted_rows_;
  for (auto rest = numbers.value().values<double>(); !rest.empty(); rest = rest.subspan(width_)) {
    const auto row = rest.first(width_);
    if (std::ranges::any_of(row, [](double value) { return !std::isfinite(value); })) continue;
    ++rows_;
    inverted_rows_ +=
        row[columns[2]] < row[columns[0]] || row[columns[3]] < row[columns[1]] ? 1 : 0;
    if (width_ < 5) continue;
    const bool in_shares = std::ranges::max(row.subspan(1, 4)) <= 1 && row[4] != std::floor(row[4]);
    shares_ &= std::ranges::max(row.subspan(1, 4)) <= 1;
    class_first_ &= row[0] == std::floor(row[0]) &&
                    (in_shares || !corners || (row[3] > row[1] && row[4] > row[2]));
    largest_first_ = std::max(largest_first_, row[0]);
    largest_fifth_ = std::max(largest_fifth_, row[4]);
  }
  inverted_voters_ += inverted_rows_ > inverted_before ? 1 : 0;
}

std::string ColumnEvidence::FindMisreading() const {
  const Coordinates& coordinates = field_.coordinates;
  if (field_.role == Role::kKeypoints) {
    const bool several =
        width_ >= 6 ? width_ % 2 == 0 || width_ % 3 == 0 : width_ == 4 && !coordinates.visibility;
    if (!several || !coordinates.columns.empty()) return "";
    return fmt::format(
        "its rows have {} values, of which only the first two would move; store one point in each "
        R"(row, as in [K, 2], or give it `coordinates: {{columns: "0..1"}}` if the others are no places)",
        width_);
  }
  if (rows_ > 0 && width_ >= 5 && coordinates.columns.empty() && class_first_) {
    if (shares_ && largest_fifth_ > 0)
      return R"(its rows look like YOLO's, a class and then a box; give it `coordinates: {format: cxcywh, normalized: true, columns: "1..4"}`, or `{columns: "0..3"}` if the box comes first)";
    if (2 * largest_first_ < largest_fifth_)
      return R"(its first column may be a class; give it `coordinates: {columns: "1..4"}`, or `{columns: "0..3"}` if the box comes first)";
  }
  // Fewer may be mistakes of whoever drew them.
  constexpr std::int64_t kLeastVoters = 3;
  if (coordinates.format || BoxFormatOf(spec_, field_) != BoxFormat::kXyxy ||
      inverted_voters_ < kLeastVoters || 4 * inverted_rows_ < rows_)
    return "";
  return fmt::format(
      "as corners, {} of {} boxes would have no size; give it `coordinates: {{format: xywh}}` or "
      "`{{format: cxcywh}}`, or `{{format: xyxy}}` if they are corners",
      inverted_rows_, rows_);
}

}  // namespace sureload
