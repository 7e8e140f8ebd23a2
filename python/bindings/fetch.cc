// The loop that calls a dataset for each sample of a batch, under watch.

#include <chrono>

#include "python/bindings/scan.h"
#include "python/bindings/watch.h"

namespace sureload::python {
namespace {

// For a hook within Python's own open or stat, which holds no lock of a library's. It runs only
// while Fetch does, so `function` is alive. That is given the absent file, and the frame that
// looked for it, from which to trace the dataset.
std::function<void(const std::string&)> CallingPython(nb::handle function) {
  if (function.is_none()) return nullptr;
  return [function](const std::string& name) {
    const nb::gil_scoped_acquire gil;
    const nb::error_scope untouched;
    const nb::handle frame(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    const nb::tuple absence = nb::make_tuple(ToPython(name), frame.is_valid() ? frame : nb::none());
    if (nb::steal(CallWith(function, absence)).is_valid()) return;
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) == 0) throw nb::python_error();
    PyErr_Clear();
    PyErr_SetInterrupt();
  };
}

// `job` is a sureload._watch.Calls. Each call adds to its `samples`, with None if it raises. The
// loop ends with that exception, and also after a call that met a damaged or absent file, since
// there may be something to clear away before the next. It can be called again for the rest.
void Fetch(nb::handle get, const nb::list& items, nb::handle job) {
  auto samples = nb::cast<nb::list>(job.attr("samples"));
  const auto traces = nb::cast<nb::dict>(job.attr("traces"));
  auto notes = nb::cast<nb::list>(job.attr("notes"));
  auto* const scan = nb::cast<Scan*>(job.attr("scan"));
  const auto* const watcher = nb::cast<PythonWatcher*>(job.attr("watcher"));
  const auto* const earlier = nb::cast<Watch*>(job.attr("earlier"));
  const nb::object on_absence = job.attr("on_absence");
  const SampleWatch::Options options = {
      earlier != nullptr ? earlier->sample : nullptr, nb::cast<bool>(job.attr("last")),
      nb::cast<bool>(job.attr("gives_cut_files")), nb::cast<bool>(job.attr("gives_damage")),
      CallingPython(on_absence)};
  const auto first_slot = nb::cast<std::int64_t>(job.attr("first_slot"));
  const auto address = nb::cast<std::uintptr_t>(job.attr("activity"));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gives addresses as integers.
  auto* const activity = reinterpret_cast<FileActivity*>(address);

  std::optional<Listening> watch;
  std::exception_ptr error;
  for (std::size_t index = samples.size(); index < items.size() && !error; ++index) {
    if (activity != nullptr) activity->Begin(first_slot + static_cast<std::int64_t>(index));
    // A watch that has seen nothing serves the next sample too.
    if (watcher != nullptr && !watch) watch.emplace(*watcher, options);
    nb::object sample;
    try {
      sample = Call(get, items[index]);
      // Pillow decodes late, which must be under watch too.
      if (scan != nullptr) scan->Add(sample);
    } catch (const std::exception&) {
      error = std::current_exception();
      sample = nb::none();
    }
    if (activity != nullptr) activity->since = 0;
    samples.append(sample);
    const bool used_files = watch && !watch->sample()->idle();
    if (!used_files && notes.empty()) continue;
    const Watch over{used_files ? watch->sample() : nullptr};
    if (used_files) watch.reset();
    // Only a thread of the sample that is still opening a file can make this wait, and not on the
    // GIL.
    const auto outcome = used_files ? std::optional(over.sample->Finish(!error)) : std::nullopt;
    traces[nb::int_(index)] =
        nb::make_tuple(outcome ? nb::cast(over) : nb::none(),
                       outcome ? nb::object(ToPython(*outcome)) : nb::none(), nb::tuple(notes));
    notes.clear();
    if (outcome && (!outcome->verdicts.empty() || over.sample->lacked_a_file())) break;
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace

void BindFetch(nb::module_& module) { module.def("fetch", Fetch); }

}  // namespace sureload::python
