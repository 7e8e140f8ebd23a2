#include <condition_variable>
#include <filesystem>
#include <mutex>

#include "codecs/any_file.h"
#include "codecs/decode.h"
#include "codecs/like_imread.h"
#include "codecs/wrong_file.h"
#include "loader/io/manifest_locator.h"
#include "loader/io/reader.h"
#include "loader/io/stamp.h"
#include "loader/spec/parse.h"
#include "loader/watch/sample_watch.h"
#include "os/file_status.h"
#include "os/fork.h"
#include "python/bindings/convert.h"

namespace sureload::python {
namespace {

// One file's reads. The reader shares it, because Ctrl-C may end the wait for them.
struct Reading {
  FileRead file;
  bool outside = false;
  std::mutex mutex;
  std::condition_variable ended;
  bool busy = false;
  std::exception_ptr error;
};

// The guard's memory outlasts its workers. Without a guard it is the process's, and later forks'.
std::shared_ptr<ReadMemory> MemoryOfCheckedReads() {
  const CurrentListener listener;
  if (const auto* watch = dynamic_cast<SampleWatch*>(listener.get()))
    return watch->watcher().shared_memory();
  static const auto own = std::make_shared<ReadMemory>(Watcher::kRememberedSamples);
  return own;
}

// A program may put other bytes of the same size and time in the place of a file that it has just
// made: by writing again within one tick of the clock, or by unpacking another file there.
bool MayBeScratch(const FileRead& file) {
  if (!file.modified || MayKeepItsTime(*file.modified)) return true;
  if (std::chrono::system_clock::now() - *file.modified > std::chrono::seconds(2)) return false;
  const auto status = StatusOf(file.path);
  return !status || Since1970(status->st_mtim) != file.modified->time_since_epoch();
}

class PythonReader {
 public:
  explicit PythonReader(nb::handle io) : options_{LocalFileSystem(), "", ParseIo(ToText(io))} {}

  std::shared_ptr<Reading> Read(nb::handle path, const ManifestLocator* manifest) {
    auto reading = std::make_shared<Reading>();
    reading->file.path = ToText(path);
    if (manifest != nullptr) {
      const auto place = manifest->Find(std::filesystem::absolute(reading->file.path));
      reading->file.expected = place.entry;
      reading->outside = place.outside;
    }
    if (!reading->file.expected) {
      reading->file.may_remember = true;
      reading->file.memory = MemoryOfCheckedReads();
      // The same name is another file in another working folder.
      std::error_code deleted;
      if (!reading->file.path.starts_with('/'))
        reading->file.selection = std::filesystem::current_path(deleted);
    }
    Run(reading, [&](Reader& reader, Reader::Done done) {
      reader.Read(reading->file, false, std::move(done));
    });
    return reading;
  }

  void Reread(const std::shared_ptr<Reading>& reading, nb::handle suspicion) {
    const Fault fault = ToFinding(suspicion).fault;
    Run(reading, [&](Reader& reader, Reader::Done done) {
      reader.Reread(reading->file, fault, std::move(done));
    });
  }

  void Remember(const FileRead& file) {
    if (file.key != 0 && !MayBeScratch(file)) reader_.Get(options_).Remember(file, false);
  }

 private:
  template <typename Start>
  void Run(const std::shared_ptr<Reading>& reading, Start start) {
    reading->busy = true;
    start(reader_.Get(options_), [own = reading](const std::exception_ptr& error) {
      const std::scoped_lock lock(own->mutex);
      own->error = error;
      own->busy = false;
      own->ended.notify_one();
    });
    Await([&] {
      std::unique_lock lock(reading->mutex);
      return reading->ended.wait_for(lock, kLongestPoll, [&] { return !reading->busy; });
    });
    if (reading->error) std::rethrow_exception(reading->error);
  }

  Reader::Options options_;
  PerProcess<Reader> reader_;
};

// What Python holds. The Reading itself must not be owned through a Python object.
struct Handle {
  std::shared_ptr<Reading> reading;

  [[nodiscard]] const FileRead& file() const { return reading->file; }
  [[nodiscard]] const Array& bytes() const { return file().bytes.value(); }

  // The decoder's array, or its fault as a Finding.
  template <typename Decoder>
  [[nodiscard]] nb::object DecodeWith(Decoder decoder) const {
    std::optional<Result<Array>> result;
    WithoutGil([&] { result = decoder(); });
    return result->ok() ? ToPython(result->value()) : ToPython(result->fault());
  }

  // The fault that decoding all of the file shows, if any.
  [[nodiscard]] nb::object Examine() const {
    std::optional<Fault> fault;
    WithoutGil([&] {
      const Decoded decoded = DecodeAnyFile(bytes(), file().path);
      if (const Fault* first = decoded.FirstFault()) fault = *first;
    });
    return ToPython(fault);
  }
};

}  // namespace

void BindReads(nb::module_& module) {
  nb::class_<ManifestLocator>(module, "Manifest")
      .def_static(
          "read",
          [](nb::handle path, nb::handle root) {
            return ManifestLocator(ToText(path),
                                   root.is_none() ? std::nullopt : std::optional(ToText(root)));
          },
          nb::arg(), nb::arg().none())
      .def_prop_ro("root", [](const ManifestLocator& self) { return ToPython(self.root()); });

  nb::class_<PythonReader>(module, "Reader")
      .def(nb::init<nb::handle>())
      .def(
          "read",
          [](PythonReader& self, nb::handle path, const ManifestLocator* manifest) {
            return Handle{self.Read(path, manifest)};
          },
          nb::arg(), nb::arg().none())
      .def("remember",
           [](PythonReader& self, const Handle& handle) { self.Remember(handle.file()); })
      .def("reread", [](PythonReader& self, const Handle& handle, nb::handle suspicion) {
        self.Reread(handle.reading, suspicion);
      });

  nb::class_<Handle>(module, "Reading")
      .def_prop_ro("fault", [](const Handle& self) { return ToPython(self.file().fault); })
      .def_prop_ro("earlier_fault",
                   [](const Handle& self) { return ToPython(self.file().earlier_fault); })
      .def_prop_ro("reads", [](const Handle& self) { return self.file().reads; })
      .def_prop_ro("bypass", [](const Handle& self) { return self.file().bypass; })
      .def_prop_ro("settled", [](const Handle& self) { return self.file().settled; })
      .def_prop_ro("changed", [](const Handle& self) { return self.file().changed; })
      .def_prop_ro("listed", [](const Handle& self) { return self.file().expected.has_value(); })
      .def_prop_ro("outside", [](const Handle& self) { return self.reading->outside; })
      .def("buffer",
           [](const Handle& self) {
             return ToPython(self.bytes().View(DType::kUint8, self.bytes().shape()));
           })
      .def("examine", &Handle::Examine)
      .def("placeholder",
           [](const Handle& self, bool pages) {
             return ToPython((pages ? FindPlaceholder : FindPointer)(self.bytes().bytes()));
           })
      .def("imread",
           [](const Handle& self, int flags) {
             return self.DecodeWith([&] { return DecodeLikeImread(self.bytes(), flags, {}); });
           })
      .def("stored", [](const Handle& self) {
        return self.DecodeWith(
            [&] { return Decode(self.bytes(), "", {.color = Color::kStored}, {}); });
      });
}

}  // namespace sureload::python
