#pragma once

#include <string>
#include <vector>

#include "tools/command/report/summary.h"

namespace sureload {

// What a summary means, in words, for the terminal and the page alike. No text is made safe yet.

struct Section {
  std::string title;
  std::vector<std::string> lines;
};

/// A line for each run, and more if it stopped, or its last epoch is incomplete.
Section DescribeRuns(const Summary& summary);
/// As in "rejected 80 times in 80 epochs".
std::string DescribeFate(const FileSummary& file);
/// Where the storage failed: by host and by folder.
Section DescribeStorage(const Summary& summary);
/// By reason, field, folder, class and time.
Section DescribeClusters(const Summary& summary);
/// Classes that lost many more of their samples than the others did.
Section DescribeThinning(const Summary& summary);
/// `log` is the log's folder as the user named it; empty if there is none.
Section SuggestNextSteps(const Summary& summary, const std::string& log);

}  // namespace sureload
