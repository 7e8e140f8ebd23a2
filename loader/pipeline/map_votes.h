#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "loader/policy/vote.h"

namespace sureload {

/// Learns what the user's function returns: its keys and their layouts.
class MapVotes {
 public:
  /// Forgets what the dataset's mapping had learnt. `batched` is as for Learner.
  MapVotes(const Dataset& dataset, bool batched);

  void Add(const Sample& sample);
  /// Whether more voters are needed; and whether none has reached the function.
  [[nodiscard]] bool split() const;
  [[nodiscard]] bool silent() const { return voters_ == 0 && !failed_; }

  struct Tally {
    std::vector<std::string> learnt;
    std::vector<Refusal> conflicts;
  };
  /// Gives the mapping its outputs. Throws Error if no sample came through.
  [[nodiscard]] Tally Conclude() const;

 private:
  struct Output {
    Field field;

    LayoutVote layouts;
  };
  struct KeyVote {
    std::vector<std::string> in_order;
    std::int64_t votes = 0;
  };

  Output& OutputNamed(const std::string& name);

  const Dataset& dataset_;
  bool batched_;
  std::int64_t voters_ = 0;
  bool failed_ = false;
  std::optional<Finding> rejection_;
  // By the sorted keys.
  std::map<std::vector<std::string>, KeyVote> keys_;
  std::map<std::string, Output> outputs_;
};

}  // namespace sureload
