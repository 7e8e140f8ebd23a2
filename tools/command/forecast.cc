#include "tools/command/forecast.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <vector>

#include "loader/policy/slot_filler.h"
#include "values/text.h"

namespace sureload {

void Forecast::Add(const Try& outcome) {
  std::set<Action> taken;
  for (const Finding& finding : outcome.findings) {
    if (finding.action) taken.insert(*finding.action);
  }
  if (!outcome.rejections.empty())
    taken = {rejected_[samples_] = outcome.rejections[0].action.value()};
  for (const Action action : taken) ++actions_[action];
  ++samples_;
}

std::string Forecast::Simulate(const Budget& budget, const PlanOptions& order,
                               std::int64_t epochs) const {
  BudgetKeeper keeper(budget);
  for (std::int64_t epoch = 0; epoch < epochs; ++epoch) {
    const Plan plan(order, samples_, epoch);
    keeper.StartEpoch();
    for (std::int64_t position = 0; position < samples_; ++position) {
      SlotFiller filler(std::array{Slot{position}}, std::bind_front(&Plan::Next, &plan), false);
      for (std::optional next = filler.First(0); next;) {
        Try tried{*next};
        if (const auto bad = rejected_.find(next->id); bad != rejected_.end())
          tried.rejections.push_back({.action = bad->second});
        if (keeper.Count(tried.rejections.empty() ? nullptr : tried.rejections.data()))
          return fmt::format("in epoch {}, at position {}", epoch, position);
        next = filler.Settle(0, std::move(tried));
      }
    }
  }
  return "";
}

Section Forecast::Describe(const Policy& policy, const Odds& odds) const {
  Section section{"What the policy would do in each epoch"};
  for (const auto& [action, verb] : {std::pair{Action::kReplace, "replace"},
                                     {Action::kSkip, "skip"},
                                     {Action::kFail, "stop the run at the first of"},
                                     {Action::kKeep, "keep"},
                                     {Action::kDropRows, "drop rows of"},
                                     {Action::kFill, "fill in"}}) {
    if (const auto count = actions_.find(action); count != actions_.end())
      section.lines.push_back(fmt::format("{} {}", verb, Count(count->second, "sample")));
  }
  if (actions_.empty()) section.lines.emplace_back("deliver every sample as it is");
  if (rejected_.empty() || actions_.contains(Action::kFail)) return section;
  if (std::ssize(rejected_) == samples_) {
    section.lines.emplace_back(
        "No sample passes, so nothing could be delivered. Is the spec right?");
    return section;
  }
  const std::string share =
      fmt::format("{:.3g}% are rejected",
                  100.0 * static_cast<double>(rejected_.size()) / static_cast<double>(samples_));
  if (!policy.budget) {
    section.lines.push_back(fmt::format("{}, and there is no budget.", share));
    return section;
  }
  const Budget& budget = *policy.budget;
  section.lines.push_back(
      fmt::format("{}. The budget allows {:g}% of any {}{}.", share, 100 * budget.fraction,
                  Count(budget.window, "sample"),
                  budget.total ? fmt::format(", and {} in an epoch", *budget.total) : ""));
  // The window reaches across epochs, so a small dataset needs several to fill it.
  constexpr std::int64_t kLeastSamples = 20'000;
  const std::int64_t epochs =
      std::min<std::int64_t>((kLeastSamples + samples_ - 1) / samples_, 100);
  std::vector<std::pair<std::string_view, PlanOptions>> orders = {{"Shuffled", {.shuffle = true}},
                                                                  {"In order", {}}};
  if (!policy.on_bad) {
    orders.pop_back();
    section.lines.emplace_back(
        "A loader that goes in order would stop at the first, as the policy has no `on_bad`.");
  }
  if (odds && std::ssize(*odds) == samples_) orders = {{"By its weights", {.odds = odds}}};
  for (const auto& [how, order] : orders) {
    const std::string stop = Simulate(budget, order, epochs);
    section.lines.push_back(fmt::format(
        "{}, the budget would {}.", how,
        stop.empty() ? fmt::format("hold ({} tried)", Count(epochs, "epoch"))
                     : "be spent " + stop + "; exclude those samples, or raise policy.budget"));
  }
  return section;
}

}  // namespace sureload
