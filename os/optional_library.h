#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "os/fork.h"
#include "sureload/errors.h"

namespace sureload {

/// It stops a run, since no file is at fault.
class MissingLibrary : public OutageError {
 public:
  /// `need` is as in "remote storage needs libcurl", and `package` is Debian's.
  MissingLibrary(std::string_view need, std::string_view package, std::string_view cause);
};

/// A shared library that few runs need. It stays loaded for good.
class SharedLibrary {
 public:
  /// Loads the first of `files` that it can. Those named libsureload* lie beside sureload.
  /// Otherwise throws MissingLibrary.
  SharedLibrary(const std::vector<std::string>& files, std::string_view need,
                std::string_view package);

  /// Throws MissingLibrary if the library lacks the function.
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(Address(name));
  }

 private:
  void* Address(const char* name) const;

  std::string need_;
  std::string package_;
  void* handle_ = nullptr;
};

/// Declares a member that points to the function of that name in the member `library`. The name may
/// be a macro for a versioned one.
#define SURELOAD_FUNCTION(name) SURELOAD_EXPANDED_FUNCTION(name)
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define SURELOAD_EXPANDED_FUNCTION(f) decltype(&::f) f = library.Find<decltype(::f)>(#f)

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
