#pragma once

#include "python/bindings/convert.h"

namespace sureload::python {

/// Binds what both loaders ask of their Ledger. T has `ledger()` and `messages`.
template <typename T>
void BindLedgerMethods(nb::class_<T>& type) {
  type.def("messages", [](T& self) { return self.messages.Take(); })
      .def("save",
           [](T& self, std::int64_t epoch, std::int64_t position) {
             State state = self.ledger().Save();
             state.epoch = epoch;
             state.position = position;
             return state.ToJson();
           })
      .def("stats", [](T& self) { return ToPython(self.ledger().stats()); })
      .def("use_sampler", [](T& self) { self.ledger().UseSampler(); })
      .def("note_order",
           [](T& self, const std::string& digest) { self.ledger().NoteOrder(digest); })
      .def("note_stop",
           [](T& self, nb::handle error, nb::handle message) {
             self.ledger().NoteStop(ToText(error), ToText(message));
           })
      .def("set_label",
           [](T& self, nb::handle role, nb::handle made_at, nb::handle field_names) {
             self.ledger().SetLabel({ToText(role), ToText(made_at), ToTexts(field_names)});
           })
      .def(
          "delivered_at",
          [](T& self, std::int64_t epoch, std::int64_t step, const PastStep* past) {
            return self.ledger().DeliveredAt(epoch, step, past);
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def_prop_ro("log_path", [](T& self) { return ToPython(self.ledger().log_path()); })
      .def_prop_ro("epoch", [](T& self) { return self.ledger().state().epoch; })
      .def_prop_ro("position", [](T& self) { return self.ledger().state().position; })
      .def_prop_ro("seed", [](T& self) { return self.ledger().state().seed; });
}

}  // namespace sureload::python
