#include "python/bindings/convert.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include "codecs/formats/npy.h"
#include "sureload/errors.h"
#include "values/elements.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload::python {
namespace {

nb::tuple ToTuple(const Shape& shape) { return nb::tuple(nb::cast(shape)); }

template <typename Enum>
Enum ToEnum(nb::handle name) {
  const std::string text = ToText(name);
  if (const auto value = FromName<Enum>(text)) return *value;
  throw SpecError(fmt::format("unknown value \"{}\"; {}", text, Suggest(text, kNamesOf<Enum>)));
}

}  // namespace

nb::str ToPython(std::string_view text) {
  const std::span<const char> bytes = text;
  PyObject* object = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (object == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(object);
}

std::string ToText(nb::handle text) {
  PyObject* encoded = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

nb::list ToPython(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(ToPython(text));
  return list;
}

std::vector<std::string> ToTexts(nb::handle texts) {
  std::vector<std::string> all;
  for (const nb::handle text : texts) all.push_back(ToText(text));
  return all;
}

nb::object ToPython(const Array& array) {
  if (array.dtype() == DType::kText) return ToPython(array.text());
  if (array.dtype() == DType::kBytes) return nb::bytes(array.bytes().data(), array.size());
  return nb::module_::import_("numpy").attr("asarray")(nb::cast(array, nb::rv_policy::copy));
}

Array Borrow(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  const Shape shape(view.shape, view.shape + view.ndim);
  const std::shared_ptr<std::byte> data(std::shared_ptr<void>(), static_cast<std::byte*>(view.buf));
  PyBuffer_Release(&view);
  const auto code = nb::cast<std::string>(array.attr("dtype").attr("str"));
  const std::optional<DType> type =
      code == "|V2" ? DType::kBfloat16 : FromNumpyCode(std::string_view(code).substr(1));
  if (!type || code != NumpyCode(*type))
    throw SpecError(fmt::format("arrays of the dtype {} are not supported", code));
  return {*type, shape, data};
}

nb::object ToPython(const Finding& finding) {
  const Fault& fault = finding.fault;
  const ByteRange range =
      finding.shard.empty() && fault.range ? *fault.range : ByteRange{finding.offset};
  return nb::module_::import_("sureload._findings")
      .attr("Finding")(ToPython(Name(fault.reason)), ToPython(fault.message),
                       ToPython(finding.field), ToPython(finding.path), ToPython(fault.expected),
                       ToPython(fault.found), fault.row, ToPython(Name(finding.event)),
                       ToPython(finding.action ? Name(*finding.action) : ""), finding.reads,
                       ToPython(finding.bypass), ToPython(finding.traceback),
                       ToPython(finding.shard), range.offset, ToPython(finding.files), range.length,
                       fault.partial);
}

nb::object ToPython(const Fault& fault) { return ToPython(Finding{.fault = fault}); }

nb::object ToPython(const std::optional<Fault>& fault) {
  return fault ? ToPython(*fault) : nb::none();
}

Finding ToFinding(nb::handle finding) {
  const auto text = [&](const char* name) { return ToText(finding.attr(name)); };
  const ByteRange range = {nb::cast<std::uint64_t>(finding.attr("offset")),
                           nb::cast<std::uint64_t>(finding.attr("length"))};
  return {.event = ToEnum<Event>(finding.attr("event")),
          .field = text("field"),
          .path = text("path"),
          .shard = text("shard"),
          .offset = range.offset,
          .files = ToTexts(finding.attr("files")),
          .fault = {ToEnum<Reason>(finding.attr("reason")), text("message"), text("expected"),
                    text("found"), nb::cast<std::optional<std::int64_t>>(finding.attr("row")),
                    std::nullopt, range.length > 0 ? std::optional(range) : std::nullopt,
                    nb::cast<bool>(finding.attr("partial"))},
          .traceback = text("traceback"),
          .reads = nb::cast<int>(finding.attr("reads")),
          .bypass = text("bypass"),
          .action = text("action").empty() ? std::nullopt
                                           : std::optional(ToEnum<Action>(finding.attr("action")))};
}

nb::list ToPython(const std::vector<Finding>& findings) {
  nb::list list;
  for (const Finding& finding : findings) list.append(ToPython(finding));
  return list;
}

nb::tuple ToPython(const ReadCounts& reads) {
  return nb::make_tuple(reads.verified, reads.examined, reads.unverified, reads.verified_once);
}

ReadCounts ToReadCounts(nb::handle reads) {
  const auto count = [&](int kind) { return nb::cast<std::int64_t>(reads[kind]); };
  return {count(0), count(1), count(2), count(3)};
}

Try ToTry(nb::handle tried) {
  const auto findings = [&](const char* name) {
    std::vector<Finding> all;
    for (const nb::handle finding : tried.attr(name)) all.push_back(ToFinding(finding));
    return all;
  };
  return {{nb::cast<int>(tried.attr("attempt")), nb::cast<std::int64_t>(tried.attr("id"))},
          findings("findings"),
          findings("rejections")};
}

nb::dict ToPython(const Stats& stats) {
  nb::dict reasons;
  for (const auto& [reason, count] : stats.reasons) reasons[ToPython(Name(reason))] = count;
  nb::dict dict;
  dict["delivered"] = stats.delivered;
  dict["rejected"] = stats.rejected;
  dict["recovered"] = stats.recovered;
  dict["repaired"] = stats.repaired;
  dict["kept"] = stats.kept;
  dict["unverified"] = stats.unverified;
  dict["retried"] = stats.retried;
  dict["verified"] = stats.verified;
  dict["verified_once"] = stats.verified_once;
  dict["examined"] = stats.examined;
  dict["cache_hits"] = stats.cache_hits;
  dict["cache_misses"] = stats.cache_misses;
  dict["reasons"] = reasons;
  dict["storage_wait"] = stats.storage_wait;
  dict["decode_wait"] = stats.decode_wait;
  dict["consumer_wait"] = stats.consumer_wait;
  return dict;
}

void RetakeGil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) pause();
  }
}

PyObject* CallWith(nb::handle function, nb::handle argument) {
  try {
    return PyObject_CallFunctionObjArgs(function.ptr(), argument.ptr(), nullptr);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

nb::object Call(nb::handle function, nb::handle argument) {
  nb::object result = nb::steal(CallWith(function, argument));
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

std::function<void(Severity, const std::string&)> MessageQueue::Sink() const {
  return [messages = messages_](Severity severity, const std::string& text) {
    messages->emplace_back(severity, text);
  };
}

nb::list MessageQueue::Take() const {
  nb::list list;
  for (const auto& [severity, text] : std::exchange(*messages_, {}))
    list.append(nb::make_tuple(severity == Severity::kWarning, ToPython(text)));
  return list;
}

LoaderOptions ToOptions(nb::handle settings, const MessageQueue& messages) {
  return {.batch_size = nb::cast<int>(settings.attr("batch_size")),
          .shuffle = nb::cast<bool>(settings.attr("shuffle")),
          .seed = nb::cast<std::uint64_t>(settings.attr("seed")),
          .drop_last = nb::cast<bool>(settings.attr("drop_last")),
          .threads = nb::cast<int>(settings.attr("threads")),
          .rank = nb::cast<int>(settings.attr("rank")),
          .world_size = nb::cast<int>(settings.attr("world_size")),
          .log = ToText(settings.attr("log")),
          .run = ToText(settings.attr("run")),
          .on_message = messages.Sink()};
}

void BindArrays(nb::module_& module) {
  // NumPy keeps this object as the base of the array that it makes, and so the buffer alive.
  nb::class_<Array>(module, "Buffer").def_prop_ro("__array_interface__", [](const Array& array) {
    nb::dict interface;
    interface["version"] = 3;
    interface["shape"] = ToTuple(array.shape());
    interface["typestr"] = NumpyCode(array.dtype());
    interface["data"] =
        nb::make_tuple(reinterpret_cast<std::uintptr_t>(array.bytes().data()), false);
    return interface;
  });
}

}  // namespace sureload::python
