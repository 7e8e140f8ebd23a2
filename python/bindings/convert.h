#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <exception>
#include <string_view>

#include "loader/checks/sample_extent.h"
#include "loader/policy/ledger.h"

// Between our values and Python's. All but WithoutGil's work needs the GIL.

namespace sureload::python {

namespace nb = nanobind;

/// How long a call waits before it lets Python look for Ctrl-C.
inline constexpr std::chrono::milliseconds kLongestPoll(50);

/// File names need not be UTF-8, so both ways use the escapes of os.fsdecode.
nb::str ToPython(std::string_view text);
std::string ToText(nb::handle text);
nb::list ToPython(const std::vector<std::string>& texts);
std::vector<std::string> ToTexts(nb::handle texts);

/// A NumPy array that shares the buffer; str for text, and bytes for bytes.
nb::object ToPython(const Array& array);
/// Borrows a C-contiguous NumPy array, which must outlive the result.
Array Borrow(nb::handle array);

/// To and from sureload._findings.Finding.
nb::object ToPython(const Finding& finding);
nb::object ToPython(const Fault& fault);
nb::object ToPython(const std::optional<Fault>& fault);
Finding ToFinding(nb::handle finding);
nb::list ToPython(const std::vector<Finding>& findings);

nb::tuple ToPython(const ReadCounts& reads);
ReadCounts ToReadCounts(nb::handle reads);
/// From sureload._findings.Try.
Try ToTry(nb::handle tried);
nb::dict ToPython(const Stats& stats);
/// As sureload._explaining.measures.Measures.
inline nb::tuple ToMeasures(const nb::list& names, std::size_t samples,
                            const std::vector<SampleExtent>& extents) {
  return nb::make_tuple(names, samples,
                        nb::bytes(extents.data(), extents.size() * sizeof(SampleExtent)));
}

/// A new reference, or null with Python's error set. A daemon thread is parked as by RetakeGil.
PyObject* CallWith(nb::handle function, nb::handle argument);
/// The same, but it throws that error.
nb::object Call(nb::handle function, nb::handle argument);

/// A borrowed item of a list or a tuple, whose length is Py_SIZE. The stable ABI hides their
/// arrays.
inline PyObject* ItemOf(PyObject* sequence, Py_ssize_t index) {
  return PyList_CheckExact(sequence) || (!PyTuple_CheckExact(sequence) && PyList_Check(sequence))
             ? NB_LIST_GET_ITEM(sequence, index)
             : NB_TUPLE_GET_ITEM(sequence, index);
}

/// Takes the GIL back. A daemon thread that comes for it during finalisation is parked for good,
/// since unwinding it through C++ frames would abort the process.
void RetakeGil(PyThreadState* state);

/// Runs `work`, which must touch no Python object, with the GIL released.
template <typename Work>
void WithoutGil(Work work) {
  std::exception_ptr error;
  PyThreadState* state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  RetakeGil(state);
  if (error) std::rethrow_exception(error);
}

/// Calls `step`, which waits no longer than kLongestPoll, until it returns true or a signal raises.
template <typename Step>
void Await(Step step) {
  bool done = false;
  while (!done) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    WithoutGil([&] { done = step(); });
  }
}

/// Keeps messages until Python asks for them, so that native code never calls it.
class MessageQueue {
 public:
  [[nodiscard]] std::function<void(Severity, const std::string&)> Sink() const;
  /// Pairs of whether it is a warning, and the text.
  [[nodiscard]] nb::list Take() const;

 private:
  using Messages = std::vector<std::pair<Severity, std::string>>;
  std::shared_ptr<Messages> messages_ = std::make_shared<Messages>();
};

/// From sureload._session.Settings.
LoaderOptions ToOptions(nb::handle settings, const MessageQueue& messages);

void BindArrays(nb::module_& module);
void BindAws(nb::module_& module);
void BindDataset(nb::module_& module);
void BindEngine(nb::module_& module);
void BindFetch(nb::module_& module);
void BindLedger(nb::module_& module);
void BindLog(nb::module_& module);
void BindMap(nb::module_& module);
void BindPolicy(nb::module_& module);
void BindReads(nb::module_& module);
void BindScan(nb::module_& module);
void BindStandingWatch(nb::module_& module);
void BindWatch(nb::module_& module);

}  // namespace sureload::python
