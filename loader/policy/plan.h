#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "values/flat.h"

namespace sureload {

/// The running sums of the samples' weights.
using Odds = std::shared_ptr<const Flat<double>>;

struct PlanOptions {
  int batch_size = 1;
  bool shuffle = false;
  std::uint64_t seed = 0;
  bool drop_last = false;
  int rank = 0;
  int world_size = 1;
  /// If set, each position is a draw of its own, with or without `shuffle`.
  Odds odds;
};

struct Slot {
  /// Counted over all ranks.
  std::int64_t position = 0;
  /// It only evens out the ranks.
  bool padding = false;
};

struct Candidate {
  /// The id in a record that is about a shard as a whole.
  static constexpr std::int64_t kNoSample = std::numeric_limits<std::int64_t>::min();

  int attempt = 0;
  std::int64_t id = 0;
};

struct StepPlan {
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  std::vector<Slot> slots;
  /// The positions that all ranks have consumed after this step.
  std::int64_t end = 0;
  bool last = false;
};

/// A sampler's ids, for this rank alone.
using Order = std::shared_ptr<const std::vector<std::int64_t>>;

/// Gives each slot of one epoch its candidates. A pure function of its arguments.
class Plan {
 public:
  /// The most samples that are tried for one slot.
  static constexpr std::size_t kMostTries = 100;

  /// The epoch from position `start` on. `order`, if given, takes the place of our own.
  Plan(PlanOptions options, std::int64_t samples, std::int64_t epoch, std::int64_t start = 0,
       Order order = nullptr);

  /// The steps that are left. Equal on all ranks.
  [[nodiscard]] std::int64_t steps() const;
  /// `index` counts from the plan's start.
  [[nodiscard]] StepPlan Step(std::int64_t index) const;

  /// The slot's candidate after those `tried`, none of which it repeats; nothing if tries are
  /// spent.
  [[nodiscard]] std::optional<Candidate> Next(std::int64_t position,
                                              std::span<const Candidate> tried) const;
  /// Seeds the random transforms of one try.
  [[nodiscard]] std::uint64_t TransformKey(std::int64_t position, int attempt) const;

 private:
  [[nodiscard]] std::int64_t IdAt(std::int64_t index) const;

  PlanOptions options_;
  std::int64_t epoch_;
  std::int64_t start_;
  Order order_;
  // The length of the order, and the positions that all ranks have between them.
  std::int64_t length_;
  std::int64_t positions_;
};

}  // namespace sureload
