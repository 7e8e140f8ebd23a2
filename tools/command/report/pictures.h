#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/command/report/summary.h"

namespace sureload {

struct Picture {
  const FileSummary* file = nullptr;
  std::string caption;
  /// A PNG file.
  std::string png;
};

struct Gallery {
  std::vector<Picture> pictures;
  /// Why there are fewer pictures than files that could have one.
  std::set<std::string> notes;
};

/// Reads some of the bad files as they are now, and draws them: what is left of a damaged image,
/// the offending pixels of a mask, and where a point cloud's bad rows lie.
Gallery DrawPictures(const Summary& summary);

}  // namespace sureload
