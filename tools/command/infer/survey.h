#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "loader/checks/scan.h"
#include "loader/policy/vote.h"

// What the decoded files of one field have in common, and how a draft says it.

namespace sureload {

using Lines = std::vector<std::string>;

/// It keeps no arrays.
struct Survey {
  void Add(const Array& array);
  /// The commonest type and rank.
  [[nodiscard]] std::pair<DType, std::size_t> form() const;

  LayoutVote layouts;
  LayoutVote rows;
  std::map<std::pair<DType, std::size_t>, int> forms;
  std::vector<Extent> extents;
  std::int64_t non_finite = 0;
};

/// A range with some room around the files' values, but for those of files that lie far off.
std::string UsualRange(const std::vector<Extent>& extents);

void NoteFailures(std::int64_t decoded, const std::vector<Array>& files, Lines& lines);
void DescribeSizes(const Survey& survey, bool image, Lines& lines);
void DescribeValues(const Survey& survey, Lines& lines, const std::string& range);

}  // namespace sureload
