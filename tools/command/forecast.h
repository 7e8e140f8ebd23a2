#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "loader/policy/ledger.h"
#include "tools/command/report/conclusions.h"

namespace sureload {

/// Tries a policy on what a check found, with no run.
class Forecast {
 public:
  /// Each sample that was checked, in order.
  void Add(const Try& outcome);

  /// What would be done to the samples, and whether the budget would hold.
  [[nodiscard]] Section Describe(const Policy& policy, const Odds& odds) const;

 private:
  /// Where a run would stop, as in "in epoch 0, at sample 512"; empty if it would not.
  [[nodiscard]] std::string Simulate(const Budget& budget, const PlanOptions& order,
                                     std::int64_t epochs) const;

  std::int64_t samples_ = 0;
  std::map<Action, std::int64_t> actions_;
  // By place among the samples that were checked.
  std::unordered_map<std::int64_t, Action> rejected_;
};

}  // namespace sureload
