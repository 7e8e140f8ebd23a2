#pragma once

#include <memory>

#include "loader/watch/sample_watch.h"
#include "python/bindings/convert.h"

namespace sureload::python {

/// `io` is YAML, `manifest` may be null, and `not_data` is a list of folders.
Watcher::Options WatcherOptions(nb::handle io, const ManifestLocator* manifest, nb::handle not_data,
                                const Policy& policy);

/// One try at a sample, as Python holds it.
struct Watch {
  std::shared_ptr<SampleWatch> sample;
};

/// The members of sureload._watch.Outcome; of a plain one, only the first two.
nb::tuple ToPython(const SampleWatch::Outcome& outcome);

/// A Watcher, as Python holds it.
class PythonWatcher {
 public:
  explicit PythonWatcher(Watcher::Options options) : watcher_(Watcher::Make(std::move(options))) {}

  [[nodiscard]] const std::shared_ptr<Watcher>& watcher() const { return watcher_; }

 private:
  std::shared_ptr<Watcher> watcher_;
};

/// While it lasts, a new SampleWatch hears the thread that made it.
class Listening {
 public:
  Listening(const PythonWatcher& watcher, const SampleWatch::Options& options);
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;
  ~Listening();

  [[nodiscard]] const std::shared_ptr<SampleWatch>& sample() const { return sample_; }

 private:
  std::shared_ptr<SampleWatch> sample_;
  // That of a sample which this one is loaded within.
  std::shared_ptr<FileListener> outer_;
};

}  // namespace sureload::python
