#include "loader/policy/vote.h"

#include <algorithm>
#include <tuple>

#include "values/random.h"

namespace sureload {

std::int64_t VoterId(std::int64_t samples, std::int64_t index) {
  return Permute(VoterKey(0), samples, index);
}

std::uint64_t VoterKey(std::int64_t index) { return RandomKey(Stream::kLearning, 0, {}) + index; }

bool HasQuorum(std::int64_t votes, std::int64_t total) { return 10 * votes >= 9 * total; }

bool IsByDesign(std::int64_t odd, std::int64_t total) { return 4 * odd > total; }

Majority FindMajority(std::span<const Faction> factions) {
  const auto winner = std::ranges::max_element(factions, {}, [](const Faction& faction) {
    return std::tuple(faction.votes, -faction.suspects, faction.precedents);
  });
  std::int64_t total = 0;
  bool tied = false;
  for (const Faction& faction : factions) {
    total += faction.votes;
    tied |= &faction != &*winner && faction.votes == winner->votes &&
            faction.suspects == winner->suspects;
  }
  return {static_cast<std::size_t>(winner - factions.begin()),
          tied || (total - winner->votes > 1 && IsByDesign(total - winner->votes, total))};
}

std::int64_t LayoutVote::total() const {
  std::int64_t total = 0;
  for (const auto& [layout, count] : votes_) total += count;
  return total;
}

std::vector<std::pair<Layout, std::int64_t>> LayoutVote::Ranked() const {
  std::vector<std::pair<Layout, std::int64_t>> ranked(votes_.begin(), votes_.end());
  std::ranges::sort(ranked, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return ranked;
}

std::optional<Layout> LayoutVote::Winner() const {
  const auto ranked = Ranked();
  if (ranked.empty() || !HasQuorum(ranked[0].second, total())) return std::nullopt;
  return ranked[0].first;
}

}  // namespace sureload
