#pragma once

#include <unistd.h>

#include <memory>
#include <tuple>

namespace sureload::python {

/// Holds an object with threads, made on first use in each process. One that was inherited through
/// fork() is leaked, since its threads are gone and its locks may be held. Use it with the GIL.
template <typename T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() { Disown(); }

  template <typename... Arguments>
  T& Get(Arguments&&... arguments) {
    Disown();
    if (!object_) object_ = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    owner_ = getpid();
    return *object_;
  }

 private:
  void Disown() {
    if (owner_ != getpid()) std::ignore = object_.release();
  }

  std::unique_ptr<T> object_;
  pid_t owner_ = 0;
};

}  // namespace sureload::python
