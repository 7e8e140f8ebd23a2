#include "loader/pipeline/engine.h"
#include "python/bindings/convert.h"
#include "python/bindings/ledger_methods.h"
#include "values/elements.h"

namespace sureload::python {
namespace {

Order ToOrder(nb::handle ids) {
  const auto values = Borrow(ids).values<std::int64_t>();
  return std::make_shared<std::vector<std::int64_t>>(values.begin(), values.end());
}

struct PythonEngine {
  PythonEngine(std::shared_ptr<Dataset> dataset, nb::handle settings)
      : engine(std::move(dataset), ToOptions(settings, messages),
               {.launch = ToText(settings.attr("launch")), .matched_by_position = true}) {}

  Ledger& ledger() { return engine.ledger(); }

  // None while the batch is in the making, and an empty tuple at the end of an epoch.
  nb::object Poll() {
    Engine::Polled polled;
    WithoutGil([&] { polled = engine.Poll(kLongestPoll); });
    if (!polled.batch) return polled.epoch_ended ? nb::object(nb::tuple()) : nb::none();
    return Deliver(*polled.batch, polled.extents);
  }

  // What Poll gave for a step, or None if it has no batch; and what has changed since.
  nb::tuple Rebuild(const PastStep* past, std::int64_t epoch, std::int64_t step, nb::handle ids) {
    auto replay = engine.StartReplay(epoch, step, past, ids.is_none() ? nullptr : ToOrder(ids));
    Await([&] { return replay->Advance(kLongestPoll); });
    const StepResult& result = replay->result();
    nb::list changes;
    for (const std::string& change : replay->changes()) changes.append(ToPython(change));
    return nb::make_tuple(result.batch ? Deliver(*result.batch, result.extents) : nb::none(),
                          changes);
  }

  [[nodiscard]] nb::object Deliver(const Batch& batch,
                                   const std::vector<SampleExtent>& extents) const {
    nb::dict entries;
    for (const Batch::Entry& entry : batch.entries) {
      nb::list list;
      for (const Array& array : entry.list) list.append(ToPython(array));
      const bool byte_values = IsText(entry.array.dtype());
      entries[ToPython(entry.name)] =
          entry.is_list
              ? nb::object(list)
              : ToPython(byte_values ? entry.array.View(DType::kUint8, entry.array.shape())
                                     : entry.array);
    }
    nb::list names;
    for (const auto& output : engine.dataset().outputs()) names.append(ToPython(output.name));
    return nb::make_tuple(entries, batch.epoch, batch.step, batch.ids, batch.replaced,
                          batch.padding, ToMeasures(names, batch.ids.size(), extents));
  }

  MessageQueue messages;
  Engine engine;
};

}  // namespace

void BindEngine(nb::module_& module) {
  module.def("order_digest",
             [](nb::handle ids) { return DigestOf(Borrow(ids).values<std::int64_t>()); });
  nb::class_<PythonEngine> type(module, "Engine");
  BindLedgerMethods(type);
  type.def(nb::init<std::shared_ptr<Dataset>, nb::handle>())
      .def("poll", &PythonEngine::Poll)
      .def("seek", [](PythonEngine& self, std::int64_t epoch,
                      bool restart) { self.engine.Seek(epoch, restart); })
      .def("set_order", [](PythonEngine& self, nb::handle ids,
                           bool fixed) { self.engine.SetOrder(ToOrder(ids), fixed); })
      .def("replay", &PythonEngine::Rebuild, nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("restore", [](PythonEngine& self,
                         const std::string& state) { self.engine.Restore(State::FromJson(state)); })
      .def("note_start",
           [](PythonEngine& self, nb::handle found) {
             self.ledger().Note({{0, Candidate::kNoSample}, ToTry(found).findings});
             self.ledger().CountReads(ToReadCounts(found.attr("reads")));
           })
      .def("stop", [](PythonEngine& self) { WithoutGil([&] { self.engine.Stop(); }); })
      .def("steps", [](const PythonEngine& self) { return self.engine.steps(); });
}

}  // namespace sureload::python
