#include "loader/policy/slot_filler.h"

#include <algorithm>

#include "loader/policy/decide.h"

namespace sureload {

SlotFiller::SlotFiller(std::span<const Slot> slots, Draw draw, bool never_empty)
    : draw_(std::move(draw)), never_empty_(never_empty), drawn_(slots.size()) {
  for (const Slot& slot : slots) outcomes_.push_back({slot.position});
}

std::optional<Candidate> SlotFiller::Next(std::size_t slot) {
  const auto candidate = draw_(outcomes_[slot].position, drawn_[slot]);
  if (candidate) drawn_[slot].push_back(*candidate);
  return candidate;
}

std::optional<Candidate> SlotFiller::Substitute(std::size_t slot) {
  const auto candidate = Next(slot);
  // A slot that ends on `replace` has found no sample, which the ledger stops the run for.
  if (!candidate) outcomes_[slot].tries.back().rejections.at(0).action = Action::kReplace;
  return candidate;
}

std::optional<Candidate> SlotFiller::Settle(std::size_t slot, Try tried) {
  std::vector<Try>& tries = outcomes_[slot].tries;
  if (!tries.empty() && tries.back().rejections.empty()) tries.pop_back();
  std::vector<Finding>& rejections = tries.emplace_back(std::move(tried)).rejections;
  if (rejections.empty()) return std::nullopt;
  PutDecidingFirst(rejections);
  std::optional<Action>& action = rejections[0].action;
  if (padded_ && action == Action::kSkip) action = Action::kReplace;
  return action == Action::kReplace ? Substitute(slot) : std::nullopt;
}

// Ranks must take equally many steps, so a batch that was skipped whole gets a substitute.
std::optional<Candidate> SlotFiller::Refill() {
  const auto skipped = [](const SlotOutcome& slot) {
    return !slot.tries.back().rejections.empty() &&
           slot.tries.back().rejections[0].action == Action::kSkip;
  };
  if (!never_empty_ || padded_ || outcomes_.empty() || !std::ranges::all_of(outcomes_, skipped))
    return std::nullopt;
  padded_ = true;
  return Substitute(0);
}

}  // namespace sureload
