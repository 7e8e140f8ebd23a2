// The Python side's end of the queue for `map=`.

#include "loader/pipeline/dataset.h"
#include "loader/spec/parse.h"
#include "os/cpus.h"
#include "python/bindings/convert.h"
#include "values/elements.h"

namespace sureload::python {
namespace {

// The first answer counts, since a call may return after it was given up.
struct MapCall {
  void Answer(MapResult result) {
    if (const auto once = std::exchange(done, nullptr)) once(std::move(result));
  }

  std::uint64_t key = 0;
  std::int64_t id = 0;
  std::optional<Finding> first_failure;
  bool alone = false;
  std::vector<Array> inputs;
  std::function<void(MapResult)> done;
};

// A function may write to what it is given, and a second try needs that as it was.
std::optional<MapCall> TakeCall(Mapping& map, std::int64_t shift) {
  std::optional<MapCall> call;
  WithoutGil([&] {
    std::optional<MapTask> task = map.queue.Take(shift);
    if (!task) return;
    call = MapCall{task->key,   task->id, std::move(task->first_failure),
                   task->alone, {},       std::move(task->done)};
    for (const FieldValue& value : task->inputs)
      value.CopyTo(call->inputs.emplace_back(value.dtype, value.shape).bytes().data());
  });
  return call;
}

Array OwnCopy(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return TextArray(ToText(value));
  if (!nb::isinstance<nb::bytes>(value)) return CopyOf(Borrow(value));
  const auto bytes = nb::borrow<nb::bytes>(value);
  const Array text = TextArray({bytes.c_str(), bytes.size()});
  return text.View(DType::kBytes, text.shape());
}

}  // namespace

void BindMap(nb::module_& module) {
  module.def("usable_cpus", UsableCpus);
  module.def("touch_pages", [](nb::handle array) {
    const std::span<const volatile std::byte> bytes = Borrow(array).bytes();
    for (std::size_t at = 0; at < bytes.size() + kBlockSize - 1 && !bytes.empty();
         at += kBlockSize) {
      [[maybe_unused]] const std::byte seen = bytes[std::min(at, bytes.size() - 1)];
    }
  });
  nb::class_<MapCall>(module, "MapCall")
      .def_ro("key", &MapCall::key)
      .def_ro("alone", &MapCall::alone)
      .def_ro("id", &MapCall::id)
      .def_prop_ro("first_failure",
                   [](const MapCall& self) {
                     return self.first_failure ? ToPython(*self.first_failure) : nb::none();
                   })
      .def("inputs",
           [](MapCall& self) {
             nb::list values;
             for (const Array& array : std::exchange(self.inputs, {}))
               values.append(ToPython(array));
             return values;
           })
      .def("answer",
           [](MapCall& self, const nb::dict& outputs, nb::handle notes) {
             MapResult result{.notes = ToTry(notes), .files = ToTexts(notes.attr("files"))};
             result.notes.reads = ToReadCounts(notes.attr("reads"));
             for (const auto [name, value] : outputs)
               result.outputs.push_back({ToText(name), OwnCopy(value)});
             self.Answer(std::move(result));
           })
      .def("repeat_alone", [](MapCall& self) { self.Answer({.repeats = true}); })
      .def("stop_the_run", [](MapCall& self) { self.Answer({.stops = true}); });
  nb::class_<Mapping>(module, "MapQueue")
      .def_static("declare",
                  [](const Spec& spec, nb::handle outputs) {
                    auto map = std::make_shared<Mapping>();
                    map->declared = ParseOutputs(ToText(outputs), spec);
                    return map;
                  })
      .def("take", TakeCall)
      .def("end_shift", [](Mapping& self) { return self.queue.EndShift(); })
      .def_ro("hopeless", &Mapping::hopeless);
}

}  // namespace sureload::python
