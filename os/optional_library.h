#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "os/fork.h"

namespace sureload {

/// A shared library that few runs need. It stays loaded for good.
class SharedLibrary {
 public:
  /// Loads the first of `files` that it can. Those named libsureload* lie beside sureload.
  /// Otherwise throws OutageError: `need`, as in "remote storage needs libcurl", the Debian
  /// `package` to install, and the cause.
  SharedLibrary(const std::vector<std::string>& files, std::string_view need,
                std::string_view package);

  /// Throws OutageError if the library lacks the function.
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(Address(name));
  }

 private:
  void* Address(const char* name) const;

  std::string advice_;
  void* handle_ = nullptr;
};

/// The one `Functions`, made on first use. Its constructor loads a SharedLibrary and sets it up,
/// and a fork waits for that to end. If it throws, the next call tries again. Thread-safe.
template <typename Functions>
const Functions& OptionalLibrary() {
  static constinit std::atomic<const Functions*> loaded = nullptr;
  if (const Functions* functions = loaded) return *functions;
  const std::scoped_lock lock(ForkLocks::Get().optional_libraries);
  if (loaded == nullptr) loaded = new Functions;
  return *loaded;
}

}  // namespace sureload
