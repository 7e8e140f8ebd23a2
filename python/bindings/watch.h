#pragma once

#include <unistd.h>

#include <memory>

#include "loader/watch/sample_watch.h"
#include "python/bindings/convert.h"

namespace sureload::python {

/// One try at a sample, as Python holds it.
struct Watch {
  std::shared_ptr<SampleWatch> sample;
  /// The listener of a sample that this one is loaded within.
  std::shared_ptr<FileListener> outer;
  bool all_threads = false;

  /// Stops listening. Call it on the thread that began.
  void Stop();
  /// None if no file was used, and otherwise the members of SampleWatch::Outcome.
  [[nodiscard]] nb::object Finish() const;
};

class PythonWatcher {
 public:
  PythonWatcher(Watcher::Options options, bool all_threads);
  PythonWatcher(const PythonWatcher&) = delete;
  PythonWatcher& operator=(const PythonWatcher&) = delete;
  ~PythonWatcher();

  /// Starts listening. The arguments are SampleWatch's.
  [[nodiscard]] Watch Begin(const Watch* earlier, bool last) const;
  [[nodiscard]] Watcher& watcher() const { return **shared_; }

 private:
  std::shared_ptr<Watcher>* shared_;
  pid_t owner_ = getpid();
  bool all_threads_;
};

}  // namespace sureload::python
