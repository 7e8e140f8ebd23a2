#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "sureload/record.h"

namespace sureload {

/// How the user gives a loader its rules, for advice that can be pasted.
enum class Syntax : std::uint8_t { kSpec, kTorch };

/// Counts one rank's rejections against a Budget.
class BudgetKeeper {
 public:
  explicit BudgetKeeper(std::optional<Budget> budget, Syntax syntax = Syntax::kSpec)
      : budget_(budget), syntax_(syntax) {}

  /// Counts one sample tried; `rejection` is null if it passed. Once the budget is spent, returns
  /// the message to stop with.
  std::optional<std::string> Count(const Finding* rejection);
  /// Ends the count for one epoch, which it returns, and takes up another's.
  std::int64_t StartEpoch(std::int64_t rejected = 0) {
    return std::exchange(epoch_total_, rejected);
  }

 private:
  [[nodiscard]] std::string Explain(const std::string& what, std::string_view setting) const;

  std::optional<Budget> budget_;
  Syntax syntax_;
  std::int64_t tried_ = 0;
  std::int64_t epoch_total_ = 0;
  // The numbers of the rejected tries within the window.
  std::deque<std::int64_t> window_;
  std::deque<Finding> latest_;
};

}  // namespace sureload
