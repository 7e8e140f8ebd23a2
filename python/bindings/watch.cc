// The watch on the files that Python code reads during a sample.

#include "python/bindings/watch.h"
#include "codecs/decode.h"
#include "codecs/examine.h"
#include "codecs/file_name.h"
#include "codecs/garbage.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "loader/policy/decide.h"
#include "loader/spec/parse.h"
#include "loader/watch/sample_watch.h"
#include "os/libc_hooks.h"
#include "os/optional_library.h"
#include "os/page_traps.h"
#include "python/bindings/convert.h"

namespace sureload::python {

Watcher::Options WatcherOptions(nb::handle io, const ManifestLocator* manifest, nb::handle not_data,
                                const Policy& policy) {
  Watcher::Options options{.io = ParseIo(ToText(io)), .not_data = ToTexts(not_data)};
  if (manifest != nullptr) options.manifest = std::make_shared<ManifestLocator>(*manifest);
  using enum Reason;
  for (const Reason reason : {kChecksum, kSuspect, kTruncated, kCorrupt, kEmpty}) {
    if (Decide(policy, "", reason, {.keep = true}).action == Action::kKeep)
      options.kept.push_back(reason);
  }
  return options;
}

Listening::Listening(const PythonWatcher& watcher, const SampleWatch::Options& options)
    : sample_(std::make_shared<SampleWatch>(watcher.watcher(), options)), outer_(Listen(sample_)) {
  BeginExpectingTouches();
}

// NOLINTNEXTLINE(bugprone-exception-escape): it allocates only the first time on a thread.
Listening::~Listening() {
  EndExpectingTouches();
  Listen(std::move(outer_));
}

nb::tuple ToPython(const SampleWatch::Outcome& outcome) {
  // Each container costs Python's collector time, and most samples have nothing for the rest.
  if (outcome.plain()) return nb::make_tuple(ToPython(outcome.files), ToPython(outcome.reads));
  const auto by_name = [](const auto& pairs) {
    nb::dict numbers;
    for (const auto& [name, value] : pairs) numbers[ToPython(name)] = static_cast<int>(value);
    return numbers;
  };
  return nb::make_tuple(
      ToPython(outcome.files), ToPython(outcome.reads), by_name(outcome.absent),
      by_name(outcome.used_aside), ToPython(outcome.written), ToPython(outcome.findings),
      ToPython(outcome.verdicts), ToPython(outcome.outsider), outcome.failed_a_read,
      outcome.disturbance ? nb::object(ToPython(*outcome.disturbance)) : nb::none(),
      outcome.crowded, outcome.gave_damage);
}

namespace {

// What our codecs make of a file's bytes, with no conversion. Empty if they make nothing.
nb::list StoredArrays(nb::handle bytes) {
  // The arrays may share the buffer, so it must be ours.
  const Array given = Borrow(bytes);
  const Array file(DType::kBytes, {static_cast<std::int64_t>(given.size())});
  std::ranges::copy(given.bytes(), file.bytes().begin());
  nb::list arrays;
  try {
    for (const NamedArray& named : DecodeEveryKey(file, {}).arrays) {
      if (named.array.ok()) arrays.append(ToPython(named.array.value()));
    }
  } catch (const MissingLibrary&) {
    return {};
  }
  return arrays;
}

// The file's fault, if it has one, and whether a codec has decoded all of it with none.
nb::tuple Suspect(const Watch& watch, nb::handle name) {
  const auto file = watch.sample->Find(ToText(name));
  if (!file) return nb::make_tuple(nb::none(), false);
  const std::string& path = file->file().path;
  const std::optional<Array>& doubted = file->doubted_bytes();
  const Array* bytes = doubted && doubted->size() == file->size() ? &*doubted : nullptr;
  Examination examination{false, file->fault() ? file->fault()->fault : file->structure_fault()};
  if (!examination.fault && bytes != nullptr)
    WithoutGil([&] { examination = ExamineSuspect(*bytes, path); });
  const FileCodec* codec = bytes != nullptr ? Sniff(bytes->bytes()) : nullptr;
  const bool decoded = (codec != nullptr && codec->image && !codec->image->frames) ||
                       codec == &kNpyCodec || (bytes != nullptr && EndingOf(path) == "npz");
  return nb::make_tuple(ToPython(examination.fault),
                        examination.known && !examination.fault && decoded);
}

// The finding as one about that file, with how the file was read and which part was used.
nb::object Locate(const Watch& watch, nb::handle given, nb::handle name, bool whole) {
  Finding finding = ToFinding(given);
  finding.path = ToText(name);
  if (const auto file = watch.sample->Find(finding.path)) {
    if (file->read().reads > finding.reads)
      std::tie(finding.reads, finding.bypass) = std::pair(file->read().reads, file->read().bypass);
    if (!whole) file->Localize(finding.fault);
  }
  return ToPython(finding);
}

// The sample's watch that hears the calling thread, which may be one that the sample started.
template <typename Use>
void WithCurrentWatch(Use use) {
  const CurrentListener listener;
  auto* watch = dynamic_cast<SampleWatch*>(listener.get());
  if (watch != nullptr && !watch->only_verifies()) WithoutGil([&] { use(*watch); });
}

bool IsWatched() {
  const CurrentListener listener;
  const auto* watch = dynamic_cast<SampleWatch*>(listener.get());
  return watch != nullptr && !watch->only_verifies();
}

nb::tuple VerifyMaps(const PythonWatcher& self) {
  const auto allow_ctrl_c = [] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  OnceVerifier::StandingMaps maps;
  WithoutGil([&] { maps = self.watcher()->once().VerifyMaps(allow_ctrl_c); });
  return nb::make_tuple(maps.files, ToPython(maps.findings));
}

// One that may write is shared on purpose, as a log is, unless the manifest says that it is data.
void UnshareDataPositions(const PythonWatcher& self) {
  const Watcher& watcher = *self.watcher();
  UnsharePositions([&](const std::string& path, bool writes) {
    return watcher.IsData(path) && (!writes || watcher.Locate(path).expected());
  });
}

void BindWatcher(nb::module_& module) {
  nb::class_<PythonWatcher>(module, "Watcher")
      .def(
          "__init__",
          [](PythonWatcher* self, nb::handle io, const ManifestLocator* manifest, int memory,
             nb::handle not_data, const Policy& policy, std::uintptr_t activity) {
            Watcher::Options options = WatcherOptions(io, manifest, not_data, policy);
            options.memory_descriptor = memory;
            // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gives addresses as integers.
            options.activity = reinterpret_cast<FileActivity*>(activity);
            new (self) PythonWatcher(std::move(options));
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("note_hang", [](const PythonWatcher& self,
                           nb::handle path) { self.watcher()->reader().NoteHang(ToText(path)); })
      .def("take_warning",
           [](const PythonWatcher& self) { return ToPython(self.watcher()->TakeWarning()); })
      .def("unshare_positions", UnshareDataPositions)
      .def("verify_maps", VerifyMaps)
      .def("has_damaged_maps",
           [](const PythonWatcher& self) { return self.watcher()->maps().has_damage(); })
      .def("arm", [](const PythonWatcher& self) { self.watcher()->maps().Arm(); })
      .def("disarm", [](const PythonWatcher& self) {
        const std::optional<Finding> stray = self.watcher()->maps().Disarm();
        return stray && !self.watcher()->Keeps(Reason::kChecksum) ? ToPython(*stray) : nb::none();
      });
}

}  // namespace

void BindWatch(nb::module_& module) {
  module.def("hook_libc", [] { return ToPython(HookLibc()); });
  module.attr("memory_size") = ReadMemory::SizeFor(Watcher::kRememberedSamples);
  module.def("check_io", [](nb::handle io) { ParseIo(ToText(io)); });
  module.def("stored_arrays", StoredArrays);
  module.def("find_placeholder",
             [](nb::handle bytes) { return ToPython(FindPlaceholder(Borrow(bytes).bytes())); });
  module.def("find_random_bytes",
             [](nb::handle values) { return FindRandomBytes(Borrow(values)); });
  module.def("is_watched", IsWatched);
  module.def("watch_clock", [] {
    std::int64_t time = 0;
    WithCurrentWatch([&](SampleWatch& watch) { time = watch.clock(); });
    return time;
  });
  module.def("used_since", [](std::int64_t time) {
    std::vector<std::string> names;
    WithCurrentWatch([&](SampleWatch& watch) { names = watch.UsedSince(time); });
    return ToPython(names);
  });
  module.def("has_examined", [](nb::handle name) {
    bool examined = false;
    WithCurrentWatch(
        [&, text = ToText(name)](SampleWatch& watch) { examined = watch.HasExamined(text); });
    return examined;
  });
  module.def("watched_file", [](nb::handle name) {
    std::optional<std::pair<std::uint64_t, bool>> size_and_examined;
    WithCurrentWatch([&, text = ToText(name)](SampleWatch& watch) {
      if (const auto file = watch.Find(text)) size_and_examined = {file->size(), file->examined()};
    });
    return size_and_examined;
  });
  module.def("source_of", [](nb::handle bytes) {
    std::string name;
    WithCurrentWatch(
        [&, array = Borrow(bytes)](SampleWatch& watch) { name = watch.SourceOf(array.bytes()); });
    return ToPython(name);
  });
  module.def("examine_image", [](nb::handle bytes) {
    std::optional<Finding> finding;
    WithCurrentWatch(
        [&, array = Borrow(bytes)](SampleWatch& watch) { finding = watch.ExamineImage(array); });
    return finding ? ToPython(*finding) : nb::none();
  });
  module.def("object_to", [](nb::handle finding) {
    bool rejects = false;
    WithCurrentWatch(
        [&, given = ToFinding(finding)](SampleWatch& watch) { rejects = watch.Object(given); });
    return rejects;
  });
  BindWatcher(module);

  nb::class_<Watch>(module, "Watch")
      .def("remember", [](const Watch& self) { self.sample->Remember(); })
      .def("doubt",
           [](const Watch& self, nb::handle symptom) {
             const Fault fault = ToFinding(symptom).fault;
             std::vector<Finding> recovered;
             WithoutGil([&] { recovered = self.sample->Doubt(fault); });
             return ToPython(recovered);
           })
      .def("suspect", Suspect)
      .def("locate", Locate)
      .def("bytes", [](const Watch& self, nb::handle name) {
        const auto file = self.sample->Find(ToText(name));
        if (!file || !file->doubted_bytes()) return nb::object(nb::none());
        const Array& bytes = *file->doubted_bytes();
        return ToPython(bytes.View(DType::kUint8, bytes.shape()));
      });
}

}  // namespace sureload::python
