#include "os/optional_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

namespace sureload {
namespace {

// Our own lie beside the library that holds this code, or in the lib folder beside a program's.
std::string LocateLibrary(const std::string& file) {
  namespace fs = std::filesystem;
  if (!file.starts_with("libsureload")) return file;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&LocateLibrary), &self);
  for (const std::string_view owner :
       {self.dli_fname != nullptr ? self.dli_fname : "", "/proc/self/exe"}) {
    // For a program, that is the name which it was called by.
    if (owner.find('/') == std::string_view::npos) continue;
    std::error_code unresolved;
    const fs::path folder = fs::canonical(owner, unresolved).parent_path();
    for (const char* relative : {".", "../" SURELOAD_LIBDIR}) {
      if (!unresolved && fs::exists(folder / relative / file)) return folder / relative / file;
    }
  }
  return file;
}

}  // namespace

MissingLibrary::MissingLibrary(std::string_view need, std::string_view package,
                               std::string_view cause)
    : OutageError(
          fmt::format("{}; on Debian, run: sudo apt-get install {} ({})", need, package, cause)) {}

SharedLibrary::SharedLibrary(const std::vector<std::string>& files, std::string_view need,
                             std::string_view package)
    : need_(need), package_(package) {
  std::string cause;
  for (const std::string& file : files) {
    handle_ = dlopen(LocateLibrary(file).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (const char* error = dlerror(); cause.empty()) cause = error;
  }
  throw MissingLibrary(need_, package_, cause);
}

void* SharedLibrary::Address(const char* name) const {
  if (void* address = dlsym(handle_, name)) return address;
  throw MissingLibrary(need_, package_, fmt::format("the installed one lacks {}", name));
}

}  // namespace sureload
