#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "sureload/record.h"

namespace sureload {

/// Counts one rank's rejections against a Budget.
class BudgetKeeper {
 public:
  explicit BudgetKeeper(std::optional<Budget> budget) : budget_(budget) {}

  /// Counts one sample tried; `rejection` is null if it passed. Once the budget is spent, returns
  /// the message to stop with.
  std::optional<std::string> Count(const Finding* rejection);
  void StartEpoch() { epoch_total_ = 0; }

 private:
  [[nodiscard]] std::string Explain(const std::string& what, std::string_view setting) const;

  std::optional<Budget> budget_;
  std::int64_t tried_ = 0;
  std::int64_t epoch_total_ = 0;
  // The numbers of the rejected tries within the window.
  std::deque<std::int64_t> window_;
  std::deque<Finding> latest_;
};

}  // namespace sureload
