#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "loader/pipeline/map_votes.h"
#include "loader/pipeline/sample_stream.h"
#include "loader/policy/vote.h"

namespace sureload {

/// Learns the dtypes and sizes that the spec leaves open, by a vote among a fixed set of samples.
/// That set depends only on the dataset, so all ranks learn the same.
class Learner {
 public:
  /// With `batched`, fields must agree between samples. Otherwise it learns only what `fill` needs.
  Learner(Dataset& dataset, SampleLoader& loader, bool batched);

  /// Works for up to `timeout`. Returns true once the dataset holds what was learnt.
  bool Advance(std::chrono::nanoseconds timeout);

  /// What was learnt, in words; empty if nothing had to be.
  [[nodiscard]] const std::string& report() const { return report_; }
  /// For each field whose samples really vary, its key in the spec and what to do.
  [[nodiscard]] const std::vector<std::pair<std::string, std::string>>& conflicts() const {
    return conflicts_;
  }
  /// Files that were recovered meanwhile, and outputs whose NaN is let through. Bad samples are
  /// left for the epoch that meets them.
  [[nodiscard]] const std::vector<Try>& recoveries() const { return recoveries_; }

 private:
  struct Votes {
    bool binding = false;
    bool wanted = false;
    LayoutVote batched;
    LayoutVote decoded;
  };

  void Count(Sample& sample);
  bool Extend();
  void Conclude();

  Dataset& dataset_;
  SampleStream stream_;
  std::vector<Votes> votes_;
  std::optional<MapVotes> map_votes_;
  std::int64_t pushed_ = 0;
  std::int64_t target_ = 0;
  std::string report_;
  std::vector<std::pair<std::string, std::string>> conflicts_;
  std::vector<Try> recoveries_;
};

/// The try with only those of its findings that say what was recovered.
Try RecoveriesOf(Try tried);

}  // namespace sureload
