#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "loader/policy/ledger.h"
#include "loader/policy/plan.h"

namespace sureload {

/// Decides which samples one step tries, from what came of those before. It loads nothing: its
/// driver tries each candidate that it is given, and reports back. Different slots may be driven by
/// different threads at once.
class SlotFiller {
 public:
  /// As Plan::Next.
  using Draw =
      std::function<std::optional<Candidate>(std::int64_t position, std::span<const Candidate>)>;

  /// With `never_empty`, a step that `skip` empties gets one sample, as padding.
  SlotFiller(std::span<const Slot> slots, Draw draw, bool never_empty);

  [[nodiscard]] Candidate First(std::size_t slot) { return Next(slot).value(); }
  /// Takes what came of the slot's last candidate, and gives the one to try next, if any. It may be
  /// called again for a candidate that passed, but then did not fit its batch.
  [[nodiscard]] std::optional<Candidate> Settle(std::size_t slot, Try tried);
  /// For a substitute that is good, but cannot join this batch. It leaves no record.
  [[nodiscard]] std::optional<Candidate> PassOver(std::size_t slot) { return Substitute(slot); }
  /// For when no slot has a candidate left. Gives one for slot 0, if the step needs padding.
  [[nodiscard]] std::optional<Candidate> Refill();

  /// Whether Refill has given a candidate.
  [[nodiscard]] bool padded() const { return padded_; }
  [[nodiscard]] std::vector<SlotOutcome>& outcomes() { return outcomes_; }

 private:
  std::optional<Candidate> Next(std::size_t slot);
  std::optional<Candidate> Substitute(std::size_t slot);

  Draw draw_;
  bool never_empty_;
  bool padded_ = false;
  std::vector<SlotOutcome> outcomes_;
  std::vector<std::vector<Candidate>> drawn_;
};

}  // namespace sureload
