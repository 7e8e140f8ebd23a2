#include "loader/log/wording.h"
#include "loader/spec/json_schema.h"
#include "python/bindings/convert.h"
#include "sureload/errors.h"
#include "tools/command/verbs.h"
#include "values/text.h"

namespace sureload::python {
namespace {

void Raise(const char* type, const std::exception& error) {
  const nb::object found = nb::module_::import_("sureload._errors").attr(type);
  PyErr_SetObject(found.ptr(), ToPython(error.what()).ptr());
}

void Translate(const std::exception_ptr& pointer, void* /*payload*/) {
  try {
    std::rethrow_exception(pointer);
  } catch (const SpecError& error) {
    Raise("SpecError", error);
  } catch (const PolicyError& error) {
    Raise("PolicyError", error);
  } catch (const OutageError& error) {
    Raise("OutageError", error);
  } catch (const Error& error) {
    Raise("Error", error);
  }
}

int Main(const nb::list& arguments) {
  std::vector<std::string> texts = {"sureload"};
  for (const nb::handle argument : arguments) texts.push_back(ToText(argument));
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  int status = 0;
  WithoutGil([&] { status = RunCommand(static_cast<int>(pointers.size()), pointers.data()); });
  return status;
}

}  // namespace
}  // namespace sureload::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro fixes the signature.
NB_MODULE(_native, module) {
  namespace py = sureload::python;
  // Loaders may be alive at exit, as in a daemon thread.
  py::nb::set_leak_warnings(false);
  py::nb::register_exception_translator(py::Translate);
  module.attr("version") = SURELOAD_VERSION;
  module.def("main", py::Main);
  module.def("spec_schema", [] { return py::ToPython(sureload::SpecSchema()); });
  module.def("describe", [](py::nb::handle finding) {
    return py::ToPython(sureload::Printable(Describe(py::ToFinding(finding))));
  });
  py::BindArrays(module);
  py::BindAws(module);
  py::BindDataset(module);
  py::BindLog(module);
  py::BindMap(module);
  py::BindEngine(module);
  py::BindPolicy(module);
  py::BindReads(module);
  py::BindLedger(module);
  py::BindScan(module);
  py::BindWatch(module);
  py::BindStandingWatch(module);
  py::BindFetch(module);
}
