// The ledger, for samples that Python code loads.

#include "loader/pipeline/engine.h"
#include "python/bindings/convert.h"
#include "python/bindings/ledger_methods.h"

namespace sureload::python {
namespace {

struct PythonLedger {
  PythonLedger(nb::handle settings, const Policy& policy, nb::handle label, std::int64_t samples,
               nb::handle manifest)
      : own({.loader = ToOptions(settings, messages),
             .budget = policy.budget,
             .label = ToText(label),
             .launch = ToText(settings.attr("launch")),
             .dataset = ToText(label),
             .samples = samples,
             .name_of = [this](std::int64_t id) { return names[id]; },
             .classes_of = [this](std::int64_t id) { return ClassesOf(id); },
             .manifest = ToText(manifest),
             .syntax = Syntax::kTorch}) {
    Validate(ToOptions(settings, messages));
  }

  Ledger& ledger() { return own; }

  [[nodiscard]] std::vector<SampleClass> ClassesOf(std::int64_t id) const {
    const nb::object found = class_of.is_valid() ? class_of(id) : nb::none();
    if (found.is_none()) return {};
    return {{"", ToText(found[0]), nb::cast<std::int64_t>(found[1])}};
  }

  Try Named(nb::handle tried) {
    Try result = ToTry(tried);
    names[result.candidate.id] = ToText(tried.attr("name"));
    return result;
  }

  // `eventful` gives the tries of the slots that were not simply delivered.
  void Commit(std::int64_t step, std::int64_t end, std::int64_t first_position, std::int64_t stride,
              std::size_t slots, const nb::dict& eventful, nb::handle reads,
              Fingerprint fingerprint) {
    names.clear();
    std::vector<SlotOutcome> outcomes(slots);
    for (const auto [slot, tries] : eventful) {
      for (const nb::handle tried : tries)
        outcomes.at(nb::cast<std::size_t>(slot)).tries.push_back(Named(tried));
    }
    for (SlotOutcome& outcome : outcomes)
      outcome.position = std::exchange(first_position, first_position + stride);
    own.CountReads(ToReadCounts(reads));
    own.Commit({own.state().epoch, step, {}, end}, outcomes, fingerprint);
  }

  MessageQueue messages;
  nb::object class_of;
  std::map<std::int64_t, std::string> names;
  Ledger own;
};

}  // namespace

void BindLedger(nb::module_& module) {
  nb::class_<PythonLedger> type(module, "Ledger");
  BindLedgerMethods(type);
  type.def(nb::init<nb::handle, const Policy&, nb::handle, std::int64_t, nb::handle>())
      .def("start", [](PythonLedger& self,
                       nb::handle settings) { self.own.Start([&] { return ToText(settings); }); })
      .def("commit", &PythonLedger::Commit)
      .def("note", [](PythonLedger& self, nb::handle tried) { self.own.Note(self.Named(tried)); })
      .def("offer_at_fail",
           [](PythonLedger& self, nb::handle advice) { self.own.OfferAtFail(ToText(advice)); })
      .def("set_classes",
           [](PythonLedger& self, nb::object class_of) { self.class_of = std::move(class_of); })
      .def("note_uninspected",
           [](PythonLedger& self, nb::handle fields) { self.own.NoteUninspected(ToTexts(fields)); })
      .def("note_unopened",
           [](PythonLedger& self, nb::handle kinds) { self.own.NoteUnopened(ToTexts(kinds)); })
      .def("seek",
           [](PythonLedger& self, std::int64_t epoch, bool restart) {
             if (restart || epoch != self.own.state().epoch) self.own.MoveTo(epoch);
           })
      .def("visit", [](PythonLedger& self, std::int64_t epoch) { self.own.Visit(epoch); })
      .def("finish_epoch",
           [](PythonLedger& self) { self.own.MoveTo(self.own.state().epoch + 1, true); })
      .def("restore",
           [](PythonLedger& self, const std::string& text) {
             State state = State::FromJson(text);
             // Between epochs a Dataset may grow or shrink, as it may under stock torch.
             if (state.position == 0) state.samples = self.own.state().samples;
             self.own.Restore(state);
           })
      .def("stop", [](PythonLedger& self) { self.own.Flush(); });
}

}  // namespace sureload::python
