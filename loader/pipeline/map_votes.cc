#include "loader/pipeline/map_votes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "loader/log/wording.h"
#include "loader/spec/parse.h"
#include "loader/spec/validate.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {

namespace {

// The same vote, with all plain numbers in the type that torch would stack them in.
LayoutVote Promoted(const LayoutVote& vote) {
  DType widest = DType::kInt64;
  for (const auto& [layout, count] : vote.Ranked()) {
    if (layout.dtype == DType::kFloat64 ||
        (layout.dtype == DType::kFloat32 && widest == DType::kInt64))
      widest = layout.dtype;
  }
  LayoutVote promoted;
  for (const auto& [layout, count] : vote.Ranked()) {
    for (std::int64_t i = 0; i < count; ++i)
      promoted.Add({IsPlainNumber(layout.dtype) ? widest : layout.dtype, layout.shape});
  }
  return promoted;
}

}  // namespace

MapVotes::MapVotes(const Dataset& dataset, bool batched) : dataset_(dataset), batched_(batched) {
  Mapping& map = *dataset.map;
  map.outputs.clear();
  map.schema = {};
  map.hopeless = false;
  for (const Field& field : map.declared) outputs_[field.name] = {field};
}

MapVotes::Output& MapVotes::OutputNamed(const std::string& name) {
  return outputs_.try_emplace(name, Output{UndeclaredOutput(name, dataset_.spec)}).first->second;
}

void MapVotes::Add(const Sample& sample) {
  if (!sample.passed()) {
    if (!failed_) rejection_ = sample.outcome.rejections[0];
    failed_ |= sample.failed_in_map;
    return;
  }
  ++voters_;
  std::vector<std::string> names;
  for (const auto& [name, array] : sample.mapped) {
    names.push_back(name);
    Output& output = OutputNamed(name);
    const Collate collate = CollateOf(output.field, array.dtype());
    if (batched_ && collate != Collate::kList &&
        (collate == Collate::kStack || array.shape() != Shape{0}))
      output.layouts.Add(Layout::For(collate, array.dtype(), array.shape()));
  }
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  ++keys_.try_emplace(sorted, KeyVote{names}).first->second.votes;
}

bool MapVotes::split() const {
  return voters_ < kVotingRounds[0] / 2 || keys_.size() > 1 ||
         std::ranges::any_of(outputs_, [&](const auto& entry) {
           const Output& output = entry.second;
           return output.layouts.total() > 0 && !output.layouts.unanimous();
         });
}

MapVotes::Tally MapVotes::Conclude() const {
  Mapping& map = *dataset_.map;
  if (voters_ == 0) {
    map.hopeless = failed_;
    const std::string message = Printable(
        fmt::format("no sample that was tried came through map: {}", Describe(rejection_.value())));
    if (failed_) throw MapStopped(message);
    throw Error(message);
  }
  Tally tally;
  const KeyVote& usual = std::ranges::max_element(keys_, {}, [](const auto& entry) {
                           return entry.second.votes;
                         })->second;
  if (!HasQuorum(usual.votes, voters_)) {
    tally.conflicts.push_back(
        {"map",
         fmt::format("the keys that it returns vary, so samples cannot be batched: only {} "
                     "of {} have just [{}]",
                     usual.votes, Count(voters_, "sample"), fmt::join(usual.in_order, ", "))});
  }
  for (const Field& field : map.declared) {
    if (std::ranges::count(usual.in_order, field.name) == 0)
      tally.conflicts.push_back(
          {"outputs." + field.name,
           fmt::format("map returns no such key, only {}", fmt::join(usual.in_order, ", "))});
  }
  for (const std::string& name : usual.in_order) {
    const Output& output = outputs_.at(name);
    const Field& field = map.outputs.emplace_back(output.field);
    const LayoutVote layouts = Promoted(output.layouts);
    const std::size_t index = map.schema.Add(name, field.check);
    for (const std::string& added : EntriesOf(field)) {
      if (added != name && std::ranges::count(usual.in_order, added) > 0)
        tally.conflicts.push_back(
            {"map", fmt::format("the batch would hold \"{}\" twice; rename a key", added)});
    }
    if (const auto winner = layouts.Winner()) {
      map.schema.Require(index, *winner);
      tally.learnt.push_back(fmt::format("map's {} is {}", name, winner->ToString()));
    } else if (layouts.total() > 0) {
      const auto ranked = layouts.Ranked();
      const std::string advice =
          ranked[0].first.shape == ranked[1].first.shape
              ? "Return one dtype"
              : fmt::format(
                    R"(Give the Loader outputs={{"{}": {{"collate": "pad"}}}}, or "concat" or "list")",
                    name);
      tally.conflicts.push_back(
          {"map",
           fmt::format(
               R"(its "{}" varies, so samples cannot be batched: it is {} in some and {} in others. {})",
               name, ranked[0].first.ToString(), ranked[1].first.ToString(), advice)});
    }
  }
  return tally;
}

}  // namespace sureload
