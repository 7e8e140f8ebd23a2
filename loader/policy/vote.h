#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "loader/checks/schema.h"

// How samples settle what is usual among them.

namespace sureload {

/// A first round that agrees is enough, and a second settles a split vote.
inline constexpr std::array<std::int64_t, 2> kVotingRounds = {32, 128};

/// The voter number `index` among `samples`. It depends on nothing else, so all ranks ask the same.
std::int64_t VoterId(std::int64_t samples, std::int64_t index);
/// Seeds that voter's random steps.
std::uint64_t VoterKey(std::int64_t index);

/// Whether so many agree, nine in ten, that the others count as bad.
bool HasQuorum(std::int64_t votes, std::int64_t total);
/// Whether so many have an oddity such as NaN, over a quarter, that it must be meant.
bool IsByDesign(std::int64_t odd, std::int64_t total);

/// One of the forms that a batch's samples have.
struct Faction {
  std::int64_t votes = 0;
  /// Those of its samples that lacked a file.
  std::int64_t suspects = 0;
  /// How many of the recent batches had it.
  std::int64_t precedents = 0;
};

struct Majority {
  std::size_t winner = 0;
  /// It won only a tie, or too many are against it for all of them to be accidents.
  bool split = false;
};

/// The most votes win. Evidence breaks a tie, then the recent batches, then the order.
Majority FindMajority(std::span<const Faction> factions);

/// Counts layouts, to find the majority's.
class LayoutVote {
 public:
  void Add(const Layout& layout) { ++votes_[layout]; }
  [[nodiscard]] std::int64_t total() const;
  /// Commonest first.
  [[nodiscard]] std::vector<std::pair<Layout, std::int64_t>> Ranked() const;
  [[nodiscard]] bool unanimous() const { return votes_.size() == 1; }
  /// The layout that has the quorum.
  [[nodiscard]] std::optional<Layout> Winner() const;

 private:
  std::map<Layout, std::int64_t> votes_;
};

}  // namespace sureload
