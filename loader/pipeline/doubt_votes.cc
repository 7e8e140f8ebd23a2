#include "loader/pipeline/doubt_votes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "loader/policy/vote.h"
#include "loader/spec/validate.h"
#include "values/text.h"

namespace sureload {

void DoubtVotes::Add(const Sample& sample) {
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    FieldVotes& votes = fields_[i];
    const Sample::FieldState& state = sample.fields[i];
    if (state.traits.rate > 0) ++votes.rates[state.traits.rate];
    const std::vector<Finding>& rejections = sample.outcome.rejections;
    const auto doubt = std::ranges::find_if(rejections, [&](const Finding& finding) {
      return finding.field == dataset_.spec.fields[i].name && !finding.fault.remedy.empty();
    });
    if (doubt != rejections.end()) {
      ++votes.doubts.try_emplace(doubt->fault.remedy, Doubt{*doubt}).first->second.votes;
    } else if (state.decoded && std::ranges::count(state.decoded->shape, 0) == 0) {
      ++votes.clear;
    }
  }
}

bool DoubtVotes::split() const {
  return std::ranges::any_of(fields_, [](const FieldVotes& votes) {
    return votes.rates.size() > 1 || (!votes.doubts.empty() && votes.clear > 0);
  });
}

std::optional<Refusal> DoubtVotes::SettleRate(std::size_t index) const {
  const Field& field = dataset_.spec.fields[index];
  const auto& rates = fields_[index].rates;
  const auto gives_rate = [&](const Field& other) {
    return other.key == "rate" && PathPatterns(other) == PathPatterns(field);
  };
  if (rates.empty() || std::ranges::any_of(dataset_.spec.fields, gives_rate)) return std::nullopt;
  std::int64_t total = 0;
  std::vector<std::string> counts;
  for (const auto& [rate, votes] : rates) {
    total += votes;
    counts.push_back(fmt::format("{} in {}", rate, Count(votes, "sample")));
  }
  const auto usual =
      std::ranges::max_element(rates, {}, [](const auto& rate) { return rate.second; });
  if (HasQuorum(usual->second, total) || (total > 2 && usual->second == total - 1) ||
      HasRuleFor(dataset_.policy, field.name, Reason::kShape)) {
    dataset_.rates[index] = usual->first;
    return std::nullopt;
  }
  return Refusal{"fields." + field.name,
                 fmt::format("its rate varies: it is {}; resample the files, or deliver the rate "
                             "too, with the field `{}_rate: {{{}: \"{}\", key: rate}}`",
                             fmt::join(counts, ", "), field.name,
                             field.path.empty() ? "paths" : "path", PathPatterns(field).at(0))};
}

std::vector<Refusal> DoubtVotes::Conclude() const {
  // Fewer may be accidents, however few the voters are.
  constexpr std::int64_t kLeastVotes = 3;
  std::vector<Refusal> refusals;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const std::string& name = dataset_.spec.fields[i].name;
    const std::int64_t clear = fields_[i].clear;
    for (const auto& [remedy, doubt] : fields_[i].doubts) {
      const Finding& example = doubt.example;
      const bool all = clear == 0 && example.fault.reason == Reason::kAmbiguous;
      const bool many = doubt.votes >= kLeastVotes && !HasQuorum(clear, clear + doubt.votes);
      if ((!all && !many) || HasRuleFor(dataset_.policy, name, example.fault.reason)) continue;
      refusals.push_back(
          {"fields." + name,
           fmt::format("{} (as in {} of {} tried) {}",
                       example.path.empty() ? "it" : PrintableLine(example.path), doubt.votes,
                       Count(clear + doubt.votes, "sample"), example.fault.message)});
    }
    if (auto refusal = SettleRate(i)) refusals.push_back(std::move(*refusal));
  }
  return refusals;
}

}  // namespace sureload
