// The policy engine's parts, for samples that Python code loads.

#include <nanobind/stl/array.h>

#include <nlohmann/json.hpp>

#include "loader/checks/value_rules.h"
#include "loader/log/json_line.h"
#include "loader/policy/repair.h"
#include "loader/policy/slot_filler.h"
#include "loader/policy/vote.h"
#include "loader/spec/describe.h"
#include "loader/spec/parse.h"
#include "python/bindings/convert.h"
#include "values/names.h"

namespace sureload::python {
namespace {

nb::list ToList(const std::vector<Fault>& faults) {
  nb::list list;
  for (const Fault& fault : faults) list.append(ToPython(fault));
  return list;
}

// Gives the findings, and the mended array or None.
nb::tuple Mend(const Schema& schema, std::size_t rule, nb::handle field, nb::handle array,
               const Policy& policy, bool values, bool rows) {
  const std::string name = ToText(field);
  const Repair repair =
      CheckAndRepair(policy, name, schema.check(rule), Borrow(array), {values, rows});
  std::vector<Finding> findings;
  for (const auto& [fault, decision] : repair.rulings)
    findings.push_back({.event = EventOf(decision.action),
                        .field = name,
                        .fault = fault,
                        .action = decision.action});
  return nb::make_tuple(ToPython(findings), repair.mended ? ToPython(*repair.mended) : nb::none());
}

void BindSchema(nb::module_& module) {
  nb::class_<AxisSizes>(module, "AxisSizes").def(nb::init<>());
  nb::class_<Schema>(module, "Schema")
      .def(nb::init<>())
      .def("add",
           [](Schema& self, nb::handle name, nb::handle check) {
             return self.Add(ToText(name), ParseCheck(ToText(check), ToText(name)));
           })
      .def("check_form",
           [](const Schema& self, std::size_t field, nb::handle array, AxisSizes& sizes) {
             const Array view = Borrow(array);
             std::vector<Fault> faults = self.CheckForm(field, view.dtype(), view.shape());
             std::size_t other = 0;
             if (auto fault = faults.empty() ? self.CheckAxes(field, view.shape(), sizes, other)
                                             : std::nullopt)
               faults.push_back(*fault);
             return ToList(faults);
           })
      .def("check_values",
           [](const Schema& self, std::size_t field, nb::handle array) {
             return ToList(CheckValues(self.check(field), Borrow(array)));
           })
      .def("mend", Mend);
}

// A Candidate: its attempt, and its place in the epoch's order.
using Pair = std::pair<int, std::int64_t>;

std::optional<Pair> ToPair(const std::optional<Candidate>& candidate) {
  return candidate ? std::optional(Pair(candidate->attempt, candidate->id)) : std::nullopt;
}

std::optional<Pair> NextCandidate(std::uint64_t seed, std::int64_t epoch, std::int64_t length,
                                  std::int64_t position, const std::vector<Pair>& tried) {
  std::vector<Candidate> candidates;
  for (const auto& [attempt, id] : tried) candidates.push_back({attempt, id});
  return ToPair(Plan({.seed = seed}, length, epoch).Next(position, candidates));
}

// The filler only borrows `draw`, so that a step which holds both can be collected.
void MakeFiller(SlotFiller* self, const std::vector<std::int64_t>& positions, nb::handle draw,
                bool never_empty) {
  std::vector<Slot> slots;
  for (const std::int64_t position : positions) slots.push_back({position});
  const auto call = [draw](std::int64_t position, std::span<const Candidate> tried) {
    std::vector<Pair> pairs;
    for (const Candidate& candidate : tried) pairs.emplace_back(candidate.attempt, candidate.id);
    const auto next = nb::cast<std::optional<Pair>>(draw(position, pairs));
    return next ? std::optional(Candidate{next->first, next->second}) : std::nullopt;
  };
  new (self) SlotFiller(slots, call, never_empty);
}

void BindFiller(nb::module_& module) {
  nb::class_<SlotFiller>(module, "SlotFiller")
      .def("__init__", MakeFiller)
      .def("first", [](SlotFiller& self, std::size_t slot) { return ToPair(self.First(slot)); })
      .def("settle", [](SlotFiller& self, std::size_t slot,
                        nb::handle tried) { return ToPair(self.Settle(slot, ToTry(tried))); })
      .def("pass_over",
           [](SlotFiller& self, std::size_t slot) { return ToPair(self.PassOver(slot)); })
      .def("refill", [](SlotFiller& self) { return ToPair(self.Refill()); })
      .def_prop_ro("padded", &SlotFiller::padded)
      .def("rejections", [](SlotFiller& self, std::size_t slot) {
        nb::list by_try;
        for (const Try& tried : self.outcomes().at(slot).tries)
          by_try.append(ToPython(tried.rejections));
        return by_try;
      });
  module.def("next_candidate", NextCandidate);
  module.def("random_key",
             [](std::uint64_t seed, std::int64_t epoch, std::int64_t position, int attempt) {
               return Plan({.seed = seed}, 1, epoch).TransformKey(position, attempt);
             });
}

void BindVotes(nb::module_& module) {
  module.attr("voting_rounds") = kVotingRounds;
  module.def("voter_id", VoterId);
  module.def("voter_key", VoterKey);
  module.def("has_quorum", HasQuorum);
  module.def("is_by_design", IsByDesign);
  module.def("find_majority", [](const std::vector<std::array<std::int64_t, 3>>& counts) {
    std::vector<Faction> factions;
    for (const auto& [votes, suspects, precedents] : counts)
      factions.push_back({votes, suspects, precedents});
    const Majority majority = FindMajority(factions);
    return std::pair(majority.winner, majority.split);
  });
}

}  // namespace

void BindPolicy(nb::module_& module) {
  nb::class_<Policy>(module, "Policy")
      .def_static("from_json",
                  [](nb::handle text) {
                    Policy policy;
                    OverridePolicy(ToText(text), policy);
                    return policy;
                  })
      .def("to_json", [](const Policy& self) { return JsonLine(Describe(self)); })
      .def("judge", [](const Policy& self, nb::handle fault, bool keepable) {
        Finding finding = ToFinding(fault);
        // What a native Dataset's own policy stops the run for stays so.
        if (finding.action != Action::kFail)
          finding.action = Decide(self, finding.field, finding.fault.reason, {keepable}).action;
        finding.event = EventOf(*finding.action);
        return ToPython(finding);
      });
  module.attr("reasons") =
      std::vector<std::string>(kNamesOf<Reason>.begin(), kNamesOf<Reason>.end());
  BindFiller(module);
  BindSchema(module);
  BindVotes(module);
}

}  // namespace sureload::python
