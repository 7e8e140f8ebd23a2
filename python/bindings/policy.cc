// The policy engine's parts, for samples that Python code loads.

#include <nlohmann/json.hpp>

#include "loader/checks/scan.h"
#include "loader/checks/schema.h"
#include "loader/checks/value_rules.h"
#include "loader/log/json_line.h"
#include "loader/pipeline/engine.h"
#include "loader/policy/decide.h"
#include "loader/spec/describe.h"
#include "loader/spec/parse.h"
#include "loader/values/elements.h"
#include "loader/values/names.h"
#include "python/bindings/convert.h"
#include "python/bindings/ledger_methods.h"

namespace sureload::python {
namespace {

std::vector<Finding> ToFindings(nb::handle findings) {
  std::vector<Finding> all;
  for (const nb::handle finding : findings) all.push_back(ToFinding(finding));
  return all;
}

nb::list ToList(const std::vector<Fault>& faults) {
  nb::list list;
  for (const Fault& fault : faults) list.append(ToPython(fault));
  return list;
}

Reason ToReason(const std::string& name) { return FromName<Reason>(name).value(); }

struct PythonLedger {
  PythonLedger(nb::handle settings, const Policy& policy, nb::handle label,
               const std::string& dataset, std::int64_t samples)
      : own({ToOptions(settings, mailbox), policy.budget, ToText(label),
             ToText(settings.attr("launch")), dataset, samples,
             [this](std::int64_t id) { return names[id]; }}) {
    Validate(ToOptions(settings, mailbox));
  }

  Ledger& ledger() { return own; }

  // From sureload._findings.Try.
  Try ToTry(nb::handle tried) {
    Try result{{nb::cast<int>(tried.attr("attempt")), nb::cast<std::int64_t>(tried.attr("id"))},
               ToFindings(tried.attr("findings")),
               ToFindings(tried.attr("rejections")),
               nb::cast<int>(tried.attr("unverified"))};
    names[result.candidate.id] = ToText(tried.attr("name"));
    return result;
  }

  // `slots` are pairs of a position and its tries.
  void Commit(std::int64_t step, std::int64_t end, bool last, nb::handle slots) {
    names.clear();
    std::vector<SlotOutcome> outcomes;
    for (const nb::handle slot : slots) {
      SlotOutcome& outcome = outcomes.emplace_back(SlotOutcome{nb::cast<std::int64_t>(slot[0])});
      for (const nb::handle tried : slot[1]) outcome.tries.push_back(ToTry(tried));
    }
    own.Commit({own.state().epoch, step, {}, end, last}, outcomes);
  }

  Mailbox mailbox;
  std::map<std::int64_t, std::string> names;
  Ledger own;
};

void BindLedger(nb::module_& module) {
  nb::class_<PythonLedger> type(module, "Ledger");
  BindLedgerMethods(type);
  type.def(nb::init<nb::handle, const Policy&, nb::handle, const std::string&, std::int64_t>())
      .def("start", [](PythonLedger& self,
                       const std::string& settings) { self.own.Start([&] { return settings; }); })
      .def("commit", &PythonLedger::Commit)
      .def("note", [](PythonLedger& self, nb::handle tried) { self.own.Note(self.ToTry(tried)); })
      .def("seek",
           [](PythonLedger& self, std::int64_t epoch, bool restart) {
             if (restart || epoch != self.own.state().epoch) self.own.MoveTo(epoch);
           })
      .def("finish_epoch",
           [](PythonLedger& self) { self.own.MoveTo(self.own.state().epoch + 1, true); })
      .def("restore", [](PythonLedger& self,
                         const std::string& state) { self.own.Restore(State::FromJson(state)); })
      .def("stop", [](PythonLedger& self) { self.own.Flush(); });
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
      .def("drop_rows",
           [](const Schema& self, std::size_t field, nb::handle array, const std::string& reason) {
             return ToPython(DropRows(self.check(field), Borrow(array), ToReason(reason)));
           })
      .def("fill", [](const Schema& self, std::size_t field, nb::handle array,
                      const std::string& reason, double value) {
        const Array view = Borrow(array);
        return Holds(view.dtype(), value)
                   ? ToPython(FillValues(self.check(field), view, ToReason(reason), value))
                   : nb::none();
      });
  module.attr("quorum") = LayoutVote::kQuorum;
  module.def("measure", [](nb::handle array) {
    const Extent extent = Measure(Borrow(array));
    return nb::make_tuple(extent.min, extent.max, extent.non_finite);
  });
}

// `tried` and the result are pairs of an attempt and a place in the epoch's order.
using Pair = std::pair<int, std::int64_t>;
std::optional<Pair> NextCandidate(std::uint64_t seed, std::int64_t epoch, std::int64_t length,
                                  std::int64_t position, const std::vector<Pair>& tried) {
  std::vector<Candidate> candidates;
  for (const auto& [attempt, id] : tried) candidates.push_back({attempt, id});
  const auto next = Plan({.seed = seed}, length, epoch).Next(position, candidates);
  return next ? std::optional(Pair(next->attempt, next->id)) : std::nullopt;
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
      .def("decide", [](const Policy& self, nb::handle field, const std::string& reason, bool keep,
                        bool drop_rows, bool fill) {
        const Decision decision =
            Decide(self, ToText(field), ToReason(reason), {keep, drop_rows, fill});
        return nb::make_tuple(ToPython(Name(decision.action)), decision.value);
      });
  module.attr("reasons") =
      std::vector<std::string>(Spelling<Reason>::kNames.begin(), Spelling<Reason>::kNames.end());
  module.def("next_candidate", NextCandidate);
  module.def("random_key",
             [](std::uint64_t seed, std::int64_t epoch, std::int64_t position, int attempt) {
               return Plan({.seed = seed}, 1, epoch).TransformKey(position, attempt);
             });
  BindLedger(module);
  BindSchema(module);
}

}  // namespace sureload::python
