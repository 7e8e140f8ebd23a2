// The watch on the files that Python code reads during a sample.

#include "python/bindings/watch.h"
#include "codecs/decode.h"
#include "codecs/examine.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "loader/spec/parse.h"
#include "loader/watch/sample_watch.h"
#include "os/fork.h"
#include "os/libc_hooks.h"
#include "os/optional_library.h"
#include "python/bindings/convert.h"
#include "values/names.h"

namespace sureload::python {

PythonWatcher::PythonWatcher(Watcher::Options options, bool all_threads)
    : watcher_(MakeSharedInProcess<Watcher>(std::move(options))), all_threads_(all_threads) {}

Listening::Listening(const PythonWatcher& watcher, const Watch* earlier, bool last)
    : sample_(std::make_shared<SampleWatch>(watcher.watcher(),
                                            earlier != nullptr ? earlier->sample : nullptr, last)),
      outer_(Listen(sample_, watcher.all_threads())) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it allocates only the first time on a thread.
Listening::~Listening() { Listen(std::move(outer_), false); }

nb::object Watch::Finish() const {
  // Only a thread of the sample that is still opening a file can make this wait, and not on the
  // GIL.
  const SampleWatch::Outcome outcome = sample->Finish();
  nb::list absent;
  for (const auto& [name, want] : outcome.absent)
    absent.append(nb::make_tuple(ToPython(name), static_cast<int>(want)));
  return nb::make_tuple(ToPython(outcome.files), absent, ToPython(outcome.findings),
                        ToPython(outcome.verdicts), ToPython(outcome.reads),
                        ToPython(outcome.outsider));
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
  const WatchedFile* file = watch.sample->Find(ToText(name));
  if (file == nullptr) return nb::make_tuple(nb::none(), false);
  const FileRead& read = file->read();
  Examination examination{false, file->fault()};
  if (!examination.fault && read.bytes)
    WithoutGil([&] { examination = ExamineSuspect(*read.bytes, read.path); });
  const FileCodec* codec = read.bytes ? Sniff(read.bytes->bytes()) : nullptr;
  const bool decoded = (codec != nullptr && codec->image && !codec->image->frames) ||
                       codec == &kNpyCodec || EndingOf(read.path) == "npz";
  return nb::make_tuple(ToPython(examination.fault),
                        examination.known && !examination.fault && decoded);
}

// The watch that hears the calling thread, which may be one that the sample started.
template <typename Use>
void WithCurrentWatch(Use use) {
  const CurrentListener listener;
  if (auto* watch = dynamic_cast<SampleWatch*>(listener.get())) WithoutGil([&] { use(*watch); });
}

void BindWatcher(nb::module_& module) {
  nb::class_<PythonWatcher>(module, "Watcher")
      .def(
          "__init__",
          [](PythonWatcher* self, nb::handle io, const ManifestLocator* manifest, int memory,
             std::int64_t samples, nb::handle not_data, nb::handle kept, std::uintptr_t activity,
             bool all_threads) {
            Watcher::Options options{ParseIo(ToText(io)), nullptr, memory, samples,
                                     ToTexts(not_data)};
            if (manifest != nullptr)
              options.manifest = std::make_shared<ManifestLocator>(*manifest);
            for (const std::string& reason : ToTexts(kept))
              options.kept.push_back(FromName<Reason>(reason).value());
            // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gives addresses as integers.
            options.activity = reinterpret_cast<FileActivity*>(activity);
            new (self) PythonWatcher(std::move(options), all_threads);
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg())
      .def("note_hang", [](const PythonWatcher& self, nb::handle path) {
        self.watcher()->reader().NoteHang(ToText(path));
      });
}

}  // namespace

void BindWatch(nb::module_& module) {
  module.def("hook_libc", [] { return ToPython(HookLibc()); });
  module.def("memory_size", ReadMemory::SizeFor);
  module.def("check_io", [](nb::handle io) { ParseIo(ToText(io)); });
  module.def("stored_arrays", StoredArrays);
  module.def("find_placeholder",
             [](nb::handle bytes) { return ToPython(FindPlaceholder(Borrow(bytes).bytes())); });
  module.def("is_watched", [] { return CurrentListener().get() != nullptr; });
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
  module.def("watched_size", [](nb::handle name) {
    std::optional<std::uint64_t> size;
    WithCurrentWatch([&, text = ToText(name)](SampleWatch& watch) { size = watch.SizeOf(text); });
    return size;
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
      .def("reads",
           [](const Watch& self, nb::handle name) -> nb::tuple {
             const WatchedFile* file = self.sample->Find(ToText(name));
             return file == nullptr
                        ? nb::make_tuple(0, ToPython(std::string_view()))
                        : nb::make_tuple(file->read().reads, ToPython(file->read().bypass));
           })
      .def("bytes", [](const Watch& self, nb::handle name) {
        const WatchedFile* file = self.sample->Find(ToText(name));
        if (file == nullptr || !file->read().bytes) return nb::object(nb::none());
        const Array& bytes = *file->read().bytes;
        return ToPython(bytes.View(DType::kUint8, bytes.shape()));
      });
}

}  // namespace sureload::python
