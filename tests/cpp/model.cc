#include "tests/cpp/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "values/random.h"

namespace sureload {
namespace {

struct Judged {
  std::vector<std::pair<Reason, Action>> rejections;
  std::vector<std::pair<Reason, Action>> mended;
  std::array<std::vector<float>, 2> values;
};

Action Decide(const Policy& policy, int field, Reason reason) {
  const bool about_values = reason == Reason::kNonFinite || reason == Reason::kRange;
  for (const Rule& rule : policy.rules) {
    if (!rule.field.empty() && rule.field != (field == 0 ? "p" : "q")) continue;
    if (!rule.reasons.empty() && std::ranges::count(rule.reasons, reason) == 0) continue;
    if (rule.action <= Action::kFail || about_values ||
        (rule.action == Action::kFill && reason == Reason::kMissing) ||
        (rule.action == Action::kKeep && (reason == Reason::kChecksum || reason == Reason::kEmpty)))
      return rule.action;
  }
  return policy.on_bad.value();
}

Judged Judge(const World& world, std::int64_t id) {
  constexpr std::array kReasons = {Reason::kCustom,    Reason::kNonFinite, Reason::kRange,
                                   Reason::kTruncated, Reason::kEmpty,     Reason::kUnreadable,
                                   Reason::kMissing,   Reason::kChecksum};
  Judged judged{.values = {RowsOf(id, 0, world.flaws[id][0]), RowsOf(id, 1, world.flaws[id][1])}};
  // All files are decoded before any values are checked.
  for (const bool values : {false, true}) {
    for (const int field : {0, 1}) {
      const Flaw flaw = world.flaws[id].at(field);
      if (flaw == Flaw::kNone || values != (flaw <= Flaw::kOutOfRange)) continue;
      const Reason reason = kReasons.at(static_cast<std::size_t>(flaw));
      const Action action = Decide(world.policy, field, reason);
      (action <= Action::kFail ? judged.rejections : judged.mended).emplace_back(reason, action);
      if (action == Action::kDropRows) judged.values.at(field).pop_back();
      if (action == Action::kFill && values) judged.values.at(field).back() = 0;
    }
  }
  std::ranges::stable_partition(
      judged.rejections, [](const auto& rejection) { return rejection.second == Action::kFail; });
  return judged;
}

struct Stop {};

struct Rank {
  const World& world;
  const LoaderOptions& options;
  Trace trace;
  std::vector<bool> rejected;
  std::int64_t epoch_total = 0;
  std::int64_t size = std::ssize(world.flaws);

  [[nodiscard]] std::int64_t IdAt(std::int64_t index) const {
    return options.shuffle
               ? Permute(RandomKey(Stream::kOrder, options.seed, {trace.epoch}), size, index % size)
               : index % size;
  }

  bool Spends(bool rejection) {
    rejected.push_back(rejection);
    epoch_total += rejection ? 1 : 0;
    const auto& budget = world.policy.budget;
    if (!rejection || !budget) return false;
    const auto recent = std::count(rejected.end() - std::min(budget->window, std::ssize(rejected)),
                                   rejected.end(), true);
    return static_cast<double>(recent) > budget->fraction * static_cast<double>(budget->window) ||
           epoch_total > budget->total.value_or(epoch_total);
  }

  // The slot's candidates in order: an attempt and an id, with no id twice.
  [[nodiscard]] std::vector<std::pair<int, std::int64_t>> Candidates(std::int64_t position) const {
    std::vector<std::pair<int, std::int64_t>> all = {{0, IdAt(position)}};
    for (int attempt = 1; std::ssize(all) < size; ++attempt) {
      const std::int64_t id = IdAt(
          Random(RandomKey(Stream::kSubstitute, options.seed, {trace.epoch, position, attempt}))
              .Below(size));
      if (std::ranges::none_of(all, [&](const auto& other) { return other.second == id; }))
        all.emplace_back(attempt, id);
    }
    return all;
  }

  [[nodiscard]] bool EndsSkipped(std::int64_t position) const {
    for (const auto& [attempt, id] : Candidates(position)) {
      const Judged judged = Judge(world, id);
      if (judged.rejections.empty() || judged.rejections[0].second != Action::kReplace)
        return !judged.rejections.empty() && judged.rejections[0].second == Action::kSkip;
    }
    return false;
  }

  // With `needed`, the whole batch was skipped, so this slot goes on as padding.
  void Fill(std::int64_t position, bool needed, std::vector<std::string>& batch) {
    const auto candidates = Candidates(position);
    bool skipped = false;
    for (const auto& [attempt, id] : candidates) {
      const Judged judged = Judge(world, id);
      if (judged.rejections.empty()) {
        for (const auto& [reason, action] : judged.mended)
          trace.lines.push_back(RecordLine(
              trace.epoch, position, attempt, id,
              action == Action::kKeep ? Event::kKept : Event::kRepaired, reason, action));
        Spends(false);
        batch.push_back(SampleLine(id, attempt > 0, needed || position >= size, judged.values));
        return;
      }
      auto [reason, action] = judged.rejections[0];
      if (action == Action::kSkip && std::exchange(skipped, true)) action = Action::kReplace;
      const bool goes_on = action == Action::kReplace || needed;
      if (action == Action::kFail || Spends(true) || (goes_on && id == candidates.back().second))
        action = Action::kFail;
      trace.lines.push_back(
          RecordLine(trace.epoch, position, attempt, id, Event::kRejected, reason, action));
      if (action == Action::kFail) throw Stop();
      if (!goes_on) return;
    }
  }

  // Returns whether there was a batch.
  bool Step() {
    const std::int64_t global = std::int64_t{options.batch_size} * options.world_size;
    const auto over = [&] { return size - trace.position < (options.drop_last ? global : 1); };
    std::vector<std::string> batch;
    if (!over()) {
      const std::int64_t end = std::min(trace.position + global, size);
      std::vector<std::int64_t> slots;
      for (std::int64_t round = trace.position; round < end; round += options.world_size)
        slots.push_back(round + options.rank);
      const bool emptied =
          options.world_size > 1 &&
          std::ranges::all_of(slots, [&](std::int64_t position) { return EndsSkipped(position); });
      for (const std::int64_t position : slots)
        Fill(position, emptied && position == slots[0], batch);
      if (!batch.empty())
        trace.lines.push_back(fmt::format("batch {} {}: {}", trace.epoch, trace.position / global,
                                          fmt::join(batch, "")));
      trace.position = end;
    }
    if (over())
      std::tie(trace.epoch, trace.position, epoch_total) = std::tuple(trace.epoch + 1, 0, 0);
    return !batch.empty();
  }
};

}  // namespace

std::vector<float> RowsOf(std::int64_t id, int field, Flaw flaw) {
  if (flaw == Flaw::kEmpty || flaw == Flaw::kMissing) return {};
  const std::map<Flaw, float> second = {{Flaw::kNan, std::numeric_limits<float>::quiet_NaN()},
                                        {Flaw::kOutOfRange, 1e6},
                                        {Flaw::kFlipped, 77}};
  return {static_cast<float>(id),
          second.contains(flaw) ? second.at(flaw) : static_cast<float>(field + 1)};
}

std::string RecordLine(std::int64_t epoch, std::int64_t position, int attempt, std::int64_t id,
                       Event event, Reason reason, Action action) {
  return fmt::format("{} {} {} at {}/{}/{}: {}", Name(event), id, Name(reason), epoch, position,
                     attempt, Name(action));
}

std::string SampleLine(std::int64_t id, bool replaced, bool padding,
                       const std::array<std::vector<float>, 2>& values) {
  return fmt::format("({}{}{} p {} q {})", id, replaced ? " replaced" : "",
                     padding ? " padding" : "", fmt::join(values[0], " "),
                     fmt::join(values[1], " "));
}

Trace Predict(const World& world, const LoaderOptions& options, const State& from, int batches,
              int epochs) {
  Rank rank{world, options, {{}, from.epoch, from.position}};
  try {
    while (batches > 0 && rank.trace.epoch < epochs) batches -= rank.Step() ? 1 : 0;
  } catch (const Stop&) {
    rank.trace.lines.emplace_back("stopped");
  }
  return rank.trace;
}

}  // namespace sureload
