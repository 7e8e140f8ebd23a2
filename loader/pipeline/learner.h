#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "loader/pipeline/doubt_votes.h"
#include "loader/pipeline/map_votes.h"
#include "loader/pipeline/role_votes.h"
#include "loader/pipeline/sample_stream.h"
#include "loader/policy/vote.h"

namespace sureload {

/// Learns what the spec leaves open, and what it must not, by a vote among a fixed set of samples.
/// That set depends only on the dataset, so all ranks learn the same.
class Learner {
 public:
  /// With `batched`, fields must agree between samples. Otherwise it learns only what `fill` needs.
  Learner(Dataset& dataset, SampleLoader& loader, bool batched);

  /// Works for up to `timeout`. Returns true once the dataset holds what was learnt.
  bool Advance(std::chrono::nanoseconds timeout);

  /// What was learnt, in words; empty if nothing had to be.
  [[nodiscard]] const std::string& report() const { return report_; }
  /// For each field whose samples really vary, so that they cannot be batched.
  [[nodiscard]] const std::vector<Refusal>& conflicts() const { return conflicts_; }
  /// All that keeps the spec from being loaded at any batch size, the dataset's own included.
  [[nodiscard]] const std::vector<Refusal>& refusals() const { return refusals_; }
  /// Throws one SpecError for all of both, if there are any.
  void RequireNoDoubt() const;
  /// Files that were recovered meanwhile. Bad samples are left for the epoch that meets them.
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
  DoubtVotes doubt_votes_;
  RoleVotes role_votes_;
  // Whether the voters may show a doubt. A spec that has run already is not doubted.
  bool vets_ = false;
  std::int64_t pushed_ = 0;
  std::int64_t target_ = 0;
  std::string report_;
  std::vector<Refusal> conflicts_;
  std::vector<Refusal> refusals_;
  std::vector<Try> recoveries_;
};

/// The try with only those of its findings that say what was recovered.
Try RecoveriesOf(Try tried);

}  // namespace sureload
