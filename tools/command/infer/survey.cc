#include "tools/command/infer/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "loader/checks/schema.h"
#include "loader/pipeline/varying_rows.h"
#include "values/text.h"

namespace sureload {

void Survey::Add(const Array& array) {
  layouts.Add({array.dtype(), array.shape()});
  rows.Add(Layout::For(Collate::kConcat, array.dtype(), array.shape()));
  ++forms[{array.dtype(), array.shape().size()}];
  extents.push_back(Measure(array));
  non_finite += extents.back().non_finite > 0 ? 1 : 0;
}

std::pair<DType, std::size_t> Survey::form() const {
  return std::ranges::max_element(forms, {}, [](const auto& entry) { return entry.second; })->first;
}

std::string UsualRange(const std::vector<Extent>& extents) {
  std::vector<double> lows;
  std::vector<double> highs;
  for (const Extent& extent : extents) {
    if (extent.min > extent.max) continue;
    lows.push_back(extent.min);
    highs.push_back(extent.max);
  }
  if (lows.empty()) return "[null, null]";
  std::ranges::sort(lows);
  std::ranges::sort(highs, std::greater<>());
  const double usual_low = lows[lows.size() / 5];
  const double usual_high = highs[highs.size() / 5];
  const double reach = 10 * std::max({std::fabs(usual_low), std::fabs(usual_high), 1.0});
  const double low =
      *std::ranges::find_if(lows, [&](double end) { return end >= usual_low - reach; });
  const double high =
      *std::ranges::find_if(highs, [&](double end) { return end <= usual_high + reach; });
  const auto roomy = [](double end, bool outward) {
    if (end == 0 || !outward) return 0.0;
    const double unit = std::pow(10, std::floor(std::log10(std::fabs(end))));
    return std::copysign(std::ceil(1.2 * std::fabs(end) / unit) * unit, end);
  };
  return fmt::format("[{:g}, {:g}]", roomy(low, low < 0), roomy(high, high > 0));
}

void NoteFailures(std::int64_t decoded, const std::vector<Array>& files, Lines& lines) {
  if (decoded == std::ssize(files)) return;
  lines.push_back(fmt::format("# {} of the {} read could not be decoded",
                              std::ssize(files) - decoded, Count(std::ssize(files), "file")));
}

void DescribeSizes(const Survey& survey, bool image, Lines& lines) {
  // Rows that vary only rarely still vary, and a loader would not stack them.
  const bool rows_vary = !image && !survey.layouts.unanimous() && survey.rows.unanimous() &&
                         FindVaryingRows({}, {}, survey.layouts.Ranked()[0].first,
                                         {survey.layouts.Ranked()[1].first.dtype,
                                          survey.layouts.Ranked()[1].first.shape});
  if (const auto common = survey.layouts.Winner(); common && !rows_vary) {
    lines.push_back(fmt::format("# {} files read are {}",
                                survey.layouts.unanimous() ? "All" : "Nearly all",
                                common->ToString()));
    return;
  }
  const auto ranked = survey.layouts.Ranked();
  const bool concat = !image && survey.rows.Winner();
  lines.push_back(fmt::format("collate: {}  # sizes vary: {}, {}{}", concat ? "concat" : "list",
                              ranked[0].first.ToString(), ranked[1].first.ToString(),
                              ranked.size() > 2 ? ", ..." : ""));
  if (image) lines.emplace_back("# To get one array, remove that and use `augment`, below");
}

void DescribeValues(const Survey& survey, Lines& lines, const std::string& range) {
  if (2 * survey.non_finite > survey.layouts.total()) {
    lines.emplace_back(
        "check: {finite: false}  # guess: most files hold NaN or Inf, so that seems meant");
    lines.push_back(fmt::format("# You could add to it: range: {}", range));
  } else {
    lines.push_back(fmt::format("# check: {{range: {}}}", range));
  }
}

}  // namespace sureload
