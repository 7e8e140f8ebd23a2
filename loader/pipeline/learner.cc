#include "loader/pipeline/learner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codecs/decode.h"
#include "codecs/registry.h"
#include "loader/pipeline/varying_rows.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kFirstRound = kVotingRounds[0];
constexpr std::int64_t kSecondRound = kVotingRounds[1];
// Looks for any sample at all that has an optional field.
constexpr std::int64_t kThirdRound = 1024;

// The layout that the spec itself fixes for a field, if it does.
std::optional<Layout> Declared(const Field& field, const FieldPlan& plan, const Policy& policy) {
  if (plan.altered) return std::nullopt;
  if (!field.class_of.empty()) return Layout{DType::kInt64, {}};
  const Collate collate = field.collate.value_or(Collate::kStack);
  const bool rows_only = field.paths.empty() || field.join == Join::kConcat;
  if (const auto& empty = plan.decoding.empty;
      plan.decoding.in_place && collate != Collate::kStack && rows_only)
    return Layout::For(collate, empty->dtype(), empty->shape());
  const auto dtype = field.dtype ? field.dtype : field.check.dtype;
  const bool may_keep = std::ranges::count(policy.rules, Action::kKeep, &Rule::action) > 0;
  if (!dtype || !field.check.shape || may_keep) return std::nullopt;
  Shape shape;
  for (const Axis& axis : *field.check.shape)
    shape.push_back(axis.size.min == axis.size.max ? axis.size.min : -2);
  Layout layout = Layout::For(collate, *dtype, shape);
  return std::ranges::count(layout.shape, -2) == 0 ? std::optional(layout) : std::nullopt;
}

bool MayRaiseDoubt(const Field& field) {
  const bool by_content = field.format == Format::kAuto && CodecByNameAlone(field.path) == nullptr;
  const bool decoded =
      by_content || field.format == Format::kTable || field.format == Format::kJson;
  return HasPlace(field) ||
         (decoded && !field.codec && (!field.path.empty() || !field.paths.empty()));
}

std::optional<Fault> FindOddRows(const Field& field, const Policy& policy, const LayoutVote& vote) {
  const auto ranked = vote.Ranked();
  for (const auto& [layout, count] : ranked) {
    if (auto fault = FindVaryingRows(field, policy, ranked[0].first, {layout.dtype, layout.shape}))
      return fault;
  }
  return std::nullopt;
}

std::string ExplainConflict(const LayoutVote& vote) {
  const auto ranked = vote.Ranked();
  std::vector<std::string> examples;
  for (std::size_t i = 0; i < std::min<std::size_t>(ranked.size(), 3); ++i) {
    examples.push_back(fmt::format("{} in {}", ranked[i].first.ToString(), ranked[i].second));
  }
  const bool types = ranked[0].first.shape == ranked[1].first.shape;
  return fmt::format(
      "its {} vary, so samples cannot be batched: of {}, it is {}{}. {}", types ? "types" : "sizes",
      Count(vote.total(), "sample"), fmt::join(examples, ", "), ranked.size() > 3 ? ", ..." : "",
      types ? "Use `collate: list`, or reject the odd ones with `check: {dtype: ...}`"
            : "Resize it, use `collate: pad` or `collate: list`, or reject the odd ones with "
              "`check: {shape: ...}`");
}

}  // namespace

Learner::Learner(Dataset& dataset, SampleLoader& loader, bool batched)
    : dataset_(dataset),
      stream_(dataset, loader, SampleStream::Keep::kEvidence),
      votes_(dataset.spec.fields.size()),
      doubt_votes_(dataset),
      role_votes_(dataset) {
  vets_ = !dataset.spec.origin.logged && !dataset.plans[0].takes_every_array &&
          (role_votes_.wanted() || std::ranges::any_of(dataset.spec.fields, MayRaiseDoubt));
  const Policy& policy = dataset.policy;
  // The voters are judged by the spec alone.
  dataset.ties.clear();
  std::ranges::fill(dataset.rates, 0);
  // Only what the function makes of the fields is batched.
  if (dataset.map) map_votes_.emplace(dataset, std::exchange(batched, false));
  for (std::size_t i = 0; i < votes_.size(); ++i) {
    const Field& field = dataset.spec.fields[i];
    const bool text = dataset.plans[i].decoding.gives_text();
    const bool listed = field.collate ? field.collate == Collate::kList : text;
    const auto declared = Declared(field, dataset.plans[i], policy);
    if (batched && !listed && declared) dataset.schema.Require(i, *declared);
    votes_[i].binding = batched && !listed && !declared;
    const auto fills = [&](const Rule& rule) {
      return rule.action == Action::kFill && (rule.field.empty() || rule.field == field.name) &&
             (rule.reasons.empty() || std::ranges::count(rule.reasons, Reason::kMissing) > 0);
    };
    votes_[i].wanted = votes_[i].binding || (!text && std::ranges::any_of(policy.rules, fills));
  }
}

bool Learner::Extend() {
  bool split =
      (map_votes_ && map_votes_->split()) || (vets_ && (target_ == 0 || doubt_votes_.split()));
  bool silent = map_votes_ && map_votes_->silent();
  for (const Votes& votes : votes_) {
    split |=
        votes.binding && (!votes.batched.unanimous() || votes.batched.total() < kFirstRound / 2);
    silent |= votes.wanted && votes.decoded.total() == 0;
  }
  std::int64_t next = silent ? kThirdRound : 0;
  if (target_ < kSecondRound && (split || silent)) next = target_ == 0 ? kFirstRound : kSecondRound;
  target_ = std::max(target_, std::min(next, dataset_.index.size()));
  return target_ > pushed_;
}

bool Learner::Advance(std::chrono::nanoseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!stream_.empty() || pushed_ < target_ || Extend()) {
    for (; pushed_ < target_ && !stream_.full(); ++pushed_) {
      stream_.Push({0, VoterId(dataset_.index.size(), pushed_)}, VoterKey(pushed_));
    }
    auto sample = stream_.Pop(deadline - std::chrono::steady_clock::now());
    if (!sample) return false;
    Count(*sample);
  }
  Conclude();
  return true;
}

void Learner::Count(Sample& sample) {
  if (map_votes_) map_votes_->Add(sample);
  doubt_votes_.Add(sample);
  role_votes_.Add(sample);
  for (std::size_t i = 0; i < votes_.size(); ++i) {
    const Sample::FieldState& field = sample.fields[i];
    if (!field.value || !field.decoded) continue;
    const Collate collate = CollateOf(dataset_.spec.fields[i], field.value->dtype);
    if (LacksWidth(dataset_.spec.fields[i], field.value->shape) && collate != Collate::kStack &&
        !IsText(field.value->dtype))
      continue;
    votes_[i].decoded.Add(*field.decoded);
    votes_[i].batched.Add(Layout::For(collate, field.value->dtype, field.value->shape));
  }
  if (Try recovered = RecoveriesOf(sample.outcome); !recovered.findings.empty())
    recoveries_.push_back(std::move(recovered));
}

void Learner::RequireNoDoubt() const {
  std::vector<Refusal> all = refusals_;
  all.insert(all.end(), conflicts_.begin(), conflicts_.end());
  Refuse(dataset_.spec.origin, all);
}

void Learner::Conclude() {
  refusals_ = dataset_.Refusals();
  if (vets_) {
    std::ranges::move(role_votes_.Conclude(), std::back_inserter(refusals_));
    std::ranges::move(doubt_votes_.Conclude(), std::back_inserter(refusals_));
  }
  std::vector<std::string> learnt;
  for (std::size_t i = 0; i < votes_.size(); ++i) {
    const Votes& votes = votes_[i];
    const std::string& name = dataset_.spec.fields[i].name;
    if (!votes.wanted || votes.decoded.total() == 0) continue;
    const auto winner = votes.batched.Winner();
    // Where sizes vary, each has few votes, and the commonest may be of an odd type or rank.
    for (const auto& [layout, count] : votes.decoded.Ranked()) {
      const bool typical =
          !winner || dataset_.plans[i].altered ||
          (layout.dtype == winner->dtype && layout.shape.size() == winner->shape.size());
      if (typical || !dataset_.usual[i]) dataset_.usual[i] = layout;
      if (typical) break;
    }
    if (!votes.binding) continue;
    const Field& field = dataset_.spec.fields[i];
    const StepType* chance =
        WhatDrawsSize(dataset_.plans[i].chain,
                      HoldsPixels(field) ? WhatDrawsSize(dataset_.augmentation.chain) : nullptr);
    if (chance != nullptr && field.collate != Collate::kPad) {
      conflicts_.push_back(
          {"fields." + name, fmt::format("{} leaves its size to chance, so samples cannot be "
                                         "batched; crop or resize after it, or use `collate: pad`",
                                         chance->name)});
    } else if (const auto odd = !dataset_.spec.origin.logged
                                    ? FindOddRows(field, dataset_.policy, votes.batched)
                                    : std::nullopt) {
      conflicts_.push_back(
          {"fields." + name, "the number of its rows varies: a sample " + odd->message});
    } else if (winner) {
      dataset_.schema.Require(i, *winner);
      learnt.push_back(fmt::format("{} is {}", name, winner->ToString()));
    } else {
      conflicts_.push_back({"fields." + name, ExplainConflict(votes.batched)});
    }
  }
  // Samples that raise a doubt never reach the function.
  if (map_votes_ && refusals_.empty()) {
    MapVotes::Tally tally = map_votes_->Conclude();
    learnt = std::move(tally.learnt);
    conflicts_ = std::move(tally.conflicts);
  }
  if (!learnt.empty())
    report_ = fmt::format("learnt from {}: {}", sureload::Count(pushed_, "sample"),
                          fmt::join(learnt, "; "));
}

Try RecoveriesOf(Try tried) {
  std::erase_if(tried.findings,
                [](const Finding& finding) { return finding.event != Event::kRecovered; });
  return tried;
}

}  // namespace sureload
