#include "loader/policy/budget.h"

#include <fmt/core.h>

#include "loader/log/wording.h"
#include "loader/policy/advice.h"

namespace sureload {

std::optional<std::string> BudgetKeeper::Count(const Finding* rejection) {
  ++tried_;
  if (!budget_ || rejection == nullptr) return std::nullopt;
  window_.push_back(tried_);
  while (window_.front() <= tried_ - budget_->window) window_.pop_front();
  ++epoch_total_;
  latest_.push_back(*rejection);
  constexpr std::int64_t kMostRemembered = 1000;
  const std::int64_t relevant = std::max(std::ssize(window_), budget_->total ? epoch_total_ : 0);
  while (std::ssize(latest_) > std::min(relevant, kMostRemembered)) latest_.pop_front();

  if (budget_->total && epoch_total_ > *budget_->total) {
    return Explain(fmt::format("{} samples were rejected in this epoch, and it allows {}",
                               epoch_total_, *budget_->total),
                   "total");
  }
  // The margin keeps 0.29 * 100 from being less than 29.
  const auto allowed =
      static_cast<std::int64_t>(budget_->fraction * static_cast<double>(budget_->window) + 1e-6);
  if (std::ssize(window_) <= allowed) return std::nullopt;
  return Explain(
      fmt::format("{} of the last {} samples were rejected, and it allows {} in {}", window_.size(),
                  std::min(tried_, budget_->window), allowed, budget_->window),
      "fraction");
}

std::string BudgetKeeper::Explain(const std::string& what, std::string_view setting) const {
  Tally tally;
  for (const Finding& finding : latest_) tally.Add(finding);
  return fmt::format(
      "the rejection budget is spent: {}\n{}\nMend or exclude these files, raise policy.budget.{}, "
      "or set `budget: none`.{}",
      what, tally.ToString(), setting, HowToAllow({latest_.begin(), latest_.end()}, syntax_));
}

}  // namespace sureload
