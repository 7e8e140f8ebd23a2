#include "loader/policy/plan.h"

#include <algorithm>
#include <cmath>

#include "values/random.h"

namespace sureload {
namespace {

// A draw that repeats a sample already tried costs no read, but must end somewhere too.
constexpr int kMostDraws = 10'000;

std::int64_t DrawByWeight(std::span<const double> sums, Random random) {
  // Rounding must not carry a draw past the last sample that has a weight.
  const double drawn = std::min(random.Uniform(0, sums.back()), std::nextafter(sums.back(), 0.0));
  return std::ranges::upper_bound(sums, drawn) - sums.begin();
}

}  // namespace

Plan::Plan(PlanOptions options, std::int64_t samples, std::int64_t epoch, std::int64_t start,
           Order order)
    : options_(std::move(options)),
      epoch_(epoch),
      start_(start),
      order_(std::move(order)),
      length_(order_ ? std::ssize(*order_) : samples),
      positions_(order_ ? length_ * options_.world_size : samples) {}

std::int64_t Plan::steps() const {
  const std::int64_t global = std::int64_t{options_.batch_size} * options_.world_size;
  return (std::max<std::int64_t>(positions_ - start_, 0) + (options_.drop_last ? 0 : global - 1)) /
         global;
}

StepPlan Plan::Step(std::int64_t index) const {
  const std::int64_t global = std::int64_t{options_.batch_size} * options_.world_size;
  const std::int64_t first = start_ + index * global;
  StepPlan step{
      epoch_, first / global, {}, std::min(first + global, positions_), index + 1 == steps()};
  for (std::int64_t round = first; round < step.end; round += options_.world_size) {
    step.slots.push_back({round + options_.rank, round + options_.rank >= positions_});
  }
  return step;
}

std::int64_t Plan::IdAt(std::int64_t index) const {
  if (order_) return (*order_)[index];
  if (options_.odds)
    return DrawByWeight(*options_.odds,
                        Random(RandomKey(Stream::kOrder, options_.seed, {epoch_, index})));
  return options_.shuffle
             ? Permute(RandomKey(Stream::kOrder, options_.seed, {epoch_}), length_, index)
             : index;
}

std::optional<Candidate> Plan::Next(std::int64_t position, std::span<const Candidate> tried) const {
  if (tried.empty())
    return Candidate{0, IdAt((order_ ? position / options_.world_size : position) % length_)};
  for (int attempt = tried.back().attempt + 1; attempt < kMostDraws && tried.size() < kMostTries;
       ++attempt) {
    Random random(RandomKey(Stream::kSubstitute, options_.seed, {epoch_, position, attempt}));
    const std::int64_t id = options_.odds && !order_ ? DrawByWeight(*options_.odds, random)
                                                     : IdAt(random.Below(length_));
    if (std::ranges::count(tried, id, &Candidate::id) == 0) return Candidate{attempt, id};
  }
  return std::nullopt;
}

std::uint64_t Plan::TransformKey(std::int64_t position, int attempt) const {
  return RandomKey(Stream::kTransform, options_.seed, {epoch_, position, attempt});
}

}  // namespace sureload
