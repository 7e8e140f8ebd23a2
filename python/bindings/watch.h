#pragma once

#include <memory>

#include "loader/watch/sample_watch.h"
#include "python/bindings/convert.h"

namespace sureload::python {

/// One try at a sample, as Python holds it.
struct Watch {
  std::shared_ptr<SampleWatch> sample;

  /// The members of SampleWatch::Outcome.
  [[nodiscard]] nb::object Finish() const;
};

class PythonWatcher {
 public:
  PythonWatcher(Watcher::Options options, bool all_threads);

  [[nodiscard]] const std::shared_ptr<Watcher>& watcher() const { return watcher_; }
  [[nodiscard]] bool all_threads() const { return all_threads_; }

 private:
  std::shared_ptr<Watcher> watcher_;
  bool all_threads_;
};

/// While it lasts, a new SampleWatch hears the thread that made it.
class Listening {
 public:
  /// `earlier` and `last` are as for SampleWatch.
  Listening(const PythonWatcher& watcher, const Watch* earlier, bool last);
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
