#include <condition_variable>
#include <mutex>

#include "codecs/decode.h"
#include "codecs/jpeg.h"
#include "codecs/like_imread.h"
#include "codecs/sniff.h"
#include "loader/checks/value_rules.h"
#include "loader/io/reader.h"
#include "loader/spec/parse.h"
#include "python/bindings/convert.h"
#include "python/bindings/per_process.h"

namespace sureload::python {
namespace {

// One file's reads. The reader shares it, because Ctrl-C may end the wait for them.
struct Reading {
  FileRead file;
  std::mutex mutex;
  std::condition_variable ended;
  bool busy = false;
  std::exception_ptr error;
};

class PythonReader {
 public:
  explicit PythonReader(nb::handle io) : options_{LocalFileSystem(), "", ParseIo(ToText(io))} {}

  std::shared_ptr<Reading> Read(nb::handle path, const Manifest* manifest, nb::handle listed_as) {
    auto reading = std::make_shared<Reading>();
    reading->file.path = ToText(path);
    if (manifest != nullptr) reading->file.expected = manifest->Find(ToText(listed_as));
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
      return reading->ended.wait_for(lock, kPatience, [&] { return !reading->busy; });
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
  [[nodiscard]] nb::object Decoded(Decoder decoder) const {
    std::optional<Result<Array>> result;
    WithoutGil([&] { result = decoder(); });
    return result->ok() ? ToPython(result->value()) : ToPython(result->fault());
  }

  // The native codecs' verdict on a file of any kind.
  [[nodiscard]] nb::object Examine(bool with_values) const {
    std::optional<Fault> fault;
    WithoutGil([&] {
      if (Sniff(bytes().bytes()) == Kind::kJpeg) {
        // Damage shows in the entropy-coded data, which even the smallest decode reads in full.
        const auto part = DecodeJpegPart(bytes().bytes(), {Color::kStored},
                                         [](const Shape&) { return JpegRequest{8, {0, 0, 1, 1}}; });
        if (!part.ok()) fault = part.fault();
        return;
      }
      const auto arrays = DecodeUnknown(bytes(), file().path, {});
      if (!arrays.ok()) {
        fault = arrays.fault();
      } else if (!arrays.value()) {
        fault = bytes().size() == 0 ? DescribeWrongFile({}, "") : FindPointer(bytes().bytes());
      } else if (with_values) {
        for (const Array& array : *arrays.value()) {
          if (const auto faults = CheckValues({}, array); !faults.empty()) fault = faults[0];
        }
      }
    });
    return fault ? ToPython(*fault) : nb::none();
  }
};

nb::object Optional(const std::optional<Fault>& fault) {
  return fault ? ToPython(*fault) : nb::none();
}

}  // namespace

void BindReads(nb::module_& module) {
  // Pillow keeps colour in four bytes a pixel.
  module.def("decode_for_pillow", [](nb::handle jpeg) {
    const Array bytes = Borrow(jpeg);
    std::optional<Result<JpegPart>> part;
    WithoutGil([&] {
      part = DecodeJpegPart(bytes.bytes(), {Color::kStored},
                            [](const Shape&) { return JpegRequest{.padded = true}; });
    });
    return part->ok() ? ToPython(part->value().pixels) : ToPython(part->fault());
  });

  nb::class_<Manifest>(module, "Manifest")
      .def_static("read", [](nb::handle path) { return Manifest::Read(ToText(path)); })
      .def_prop_ro("root", [](const Manifest& manifest) { return ToPython(manifest.root()); })
      .def("__contains__", [](const Manifest& manifest, nb::handle path) {
        return manifest.Find(ToText(path)).has_value();
      });

  nb::class_<PythonReader>(module, "Reader")
      .def(nb::init<nb::handle>())
      .def(
          "read",
          [](PythonReader& self, nb::handle path, const Manifest* manifest, nb::handle listed_as) {
            return Handle{self.Read(path, manifest, listed_as)};
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("reread", [](PythonReader& self, const Handle& handle, nb::handle suspicion) {
        self.Reread(handle.reading, suspicion);
      });

  nb::class_<Handle>(module, "Reading")
      .def_prop_ro("fault", [](const Handle& self) { return Optional(self.file().fault); })
      .def_prop_ro("earlier_fault",
                   [](const Handle& self) { return Optional(self.file().earlier_fault); })
      .def_prop_ro("reads", [](const Handle& self) { return self.file().reads; })
      .def_prop_ro("bypass", [](const Handle& self) { return self.file().bypass; })
      .def_prop_ro("settled", [](const Handle& self) { return self.file().settled; })
      .def_prop_ro("changed", [](const Handle& self) { return self.file().changed; })
      .def_prop_ro("listed", [](const Handle& self) { return self.file().expected.has_value(); })
      .def_prop_ro("has_bytes", [](const Handle& self) { return self.file().bytes.has_value(); })
      .def_prop_ro("vouched",
                   [](const Handle& self) {
                     return self.file().verified() && self.file().expected->decoded;
                   })
      .def("buffer",
           [](const Handle& self) {
             return ToPython(self.bytes().View(DType::kUint8, self.bytes().shape()));
           })
      .def("examine", &Handle::Examine)
      .def("placeholder",
           [](const Handle& self, bool pages) {
             return Optional((pages ? FindPlaceholder : FindPointer)(self.bytes().bytes()));
           })
      .def("imread",
           [](const Handle& self, int flags) {
             return self.Decoded([&] { return DecodeLikeImread(self.bytes().bytes(), flags, {}); });
           })
      .def("stored", [](const Handle& self) {
        return self.Decoded(
            [&] { return Decode(self.bytes(), "", {.color = Color::kStored}, {}); });
      });
}

}  // namespace sureload::python
