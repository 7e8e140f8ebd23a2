#include "os/libc_hooks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "os/fork.h"
#include "os/listener.h"
#include "os/rebinder.h"

// A hook calls the function that it stands for by its plain name. Our own library is not rebound,
// so that reaches the C library, or whatever was preloaded before it. The 64-bit twins are the same
// functions on the processors that we support.

namespace sureload {
namespace {

template <typename Real>
int Open(int directory, const char* path, int flags, bool by_interpreter, Real real) {
  Admission admission;
  if (const CurrentListener listener; listener.get() != nullptr && path != nullptr)
    admission = listener.get()->Admit(directory, path, flags, by_interpreter);
  if (admission.error != 0) errno = admission.error;
  return admission.error != 0 || admission.descriptor >= 0 ? admission.descriptor : real();
}

mode_t TakeMode(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

template <auto real, bool by_interpreter>
int HookOpen(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = TakeMode(flags, rest);
  va_end(rest);
  return Open(AT_FDCWD, path, flags, by_interpreter, [&] { return real(path, flags, mode); });
}

template <auto real, bool by_interpreter>
int HookOpenAt(int directory, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = TakeMode(flags, rest);
  va_end(rest);
  return Open(directory, path, flags, by_interpreter,
              [&] { return real(directory, path, flags, mode); });
}

int HookFortifiedOpen(const char* path, int flags) { return HookOpen<open, false>(path, flags, 0); }

int HookFortifiedOpenAt(int directory, const char* path, int flags) {
  return HookOpenAt<openat, false>(directory, path, flags, 0);
}

template <auto real>
FILE* HookFopen(const char* path, const char* mode) {
  const std::string_view letters = mode;
  int flags = letters.find('+') == std::string_view::npos ? O_RDONLY : O_RDWR;
  if (!letters.starts_with('r')) flags = O_WRONLY | O_CREAT;
  if (letters.find('e') != std::string_view::npos) flags |= O_CLOEXEC;
  FILE* stream = nullptr;
  const int descriptor = Open(AT_FDCWD, path, flags, false, [&] {
    stream = real(path, mode);
    return -1;
  });
  if (descriptor < 0) return stream;
  stream = fdopen(descriptor, mode);
  if (stream == nullptr) close(descriptor);
  return stream;
}

template <auto real, bool by_interpreter, typename Argument>
int HookStatus(const char* path, Argument argument) {
  const int result = real(path, argument);
  if (result == 0 || errno != ENOENT) return result;
  if (const CurrentListener listener; listener.get() != nullptr)
    listener.get()->NoteAbsent(path, by_interpreter);
  errno = ENOENT;
  return result;
}

// What `stat` compiles to against a C library before 2.33.
template <bool by_interpreter>
int HookVersionedStatus(int /*version*/, const char* path, struct stat* status) {
  return HookStatus<stat, by_interpreter>(path, status);
}

void NoteRead(int descriptor, ssize_t count, bool failed) {
  const int error = errno;
  if (const CurrentListener listener; listener.get() != nullptr)
    listener.get()->NoteRead(descriptor, std::max<ssize_t>(count, 0), failed ? error : 0);
  errno = error;
}

template <auto real, typename... Offset>
ssize_t HookRead(int descriptor, void* out, std::size_t size, Offset... offset) {
  if (const CurrentListener listener; listener.get() != nullptr && out != nullptr) {
    const std::span room(static_cast<std::byte*>(out), size);
    if (const auto served = listener.get()->Serve(descriptor, room, {offset...}))
      return static_cast<ssize_t>(*served);
  }
  const ssize_t count = real(descriptor, out, size, offset...);
  NoteRead(descriptor, count, count < 0);
  return count;
}

std::size_t HookFread(void* out, std::size_t size, std::size_t items, FILE* stream) {
  const std::size_t count = fread(out, size, items, stream);
  const int error = errno;
  const int descriptor = fileno(stream);
  errno = error;
  NoteRead(descriptor, static_cast<ssize_t>(count * size), count < items && ferror(stream) != 0);
  return count;
}

// A file that a sample renames into place is one that it has written.
int HookRename(const char* from, const char* to) {
  return Open(AT_FDCWD, to, O_WRONLY, false, [&] { return rename(from, to); });
}

void Reveal(int descriptor, bool only_if_contended) {
  if (const CurrentListener listener; listener.get() != nullptr)
    listener.get()->Reveal(descriptor, only_if_contended);
}

// HDF5 takes a shared lock on every file, and should still get the checked bytes.
int HookFlock(int descriptor, int operation) {
  if ((operation & LOCK_UN) == 0) Reveal(descriptor, (operation & LOCK_SH) != 0);
  return flock(descriptor, operation);
}

int HookFcntl(int descriptor, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  if (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
      command == F_OFD_SETLKW)
    Reveal(descriptor, false);
  return fcntl(descriptor, command, argument);
}

void* HookMmap(void* address, std::size_t size, int protection, int flags, int descriptor,
               off_t offset) {
  if (descriptor >= 0 && (flags & MAP_SHARED) != 0) Reveal(descriptor, false);
  return mmap(address, size, protection, flags, descriptor, offset);
}

// Python finds its way into a library that it has just loaded through this. A hook on dlopen would
// change whose search path that uses.
void* HookDlsym(void* library, const char* symbol) {
  HookLibc();
  return dlsym(library, symbol);
}

using Hooks = std::unordered_map<std::string_view, void*>;

template <bool by_interpreter>
Hooks MakeHooks() {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  return {
      {"open", address(&HookOpen<open, by_interpreter>)},
      {"open64", address(&HookOpen<open64, by_interpreter>)},
      {"openat", address(&HookOpenAt<openat, by_interpreter>)},
      {"openat64", address(&HookOpenAt<openat64, by_interpreter>)},
      {"__open_2", address(&HookFortifiedOpen)},
      {"__open64_2", address(&HookFortifiedOpen)},
      {"__openat_2", address(&HookFortifiedOpenAt)},
      {"__openat64_2", address(&HookFortifiedOpenAt)},
      {"fopen", address(&HookFopen<fopen>)},
      {"fopen64", address(&HookFopen<fopen64>)},
      {"stat", address(&HookStatus<stat, by_interpreter, struct stat*>)},
      {"stat64", address(&HookStatus<stat64, by_interpreter, struct stat64*>)},
      {"__xstat", address(&HookVersionedStatus<by_interpreter>)},
      {"__xstat64", address(&HookVersionedStatus<by_interpreter>)},
      {"access", address(&HookStatus<access, by_interpreter, int>)},
      {"read", address(&HookRead<read>)},
      {"pread", address(&HookRead<pread, off_t>)},
      {"pread64", address(&HookRead<pread64, off64_t>)},
      {"fread", address(&HookFread)},
      {"rename", address(&HookRename)},
      {"flock", address(&HookFlock)},
      {"pthread_create", address(&StartHeardThread)},
  };
}

void* Choose(std::string_view library, std::string_view symbol) {
  static const Hooks& for_interpreter = *new Hooks(MakeHooks<true>());
  static const Hooks& for_libraries = *new Hooks(MakeHooks<false>());
  const bool interpreter = library.empty() || library.starts_with("libpython");
  // Others may ask it for the next definition after their own, which depends on who calls.
  if (symbol == "dlsym" &&
      (interpreter || library.starts_with("_ctypes.") || library.starts_with("_cffi_backend.")))
    return reinterpret_cast<void*>(&HookDlsym);
  // Allocators and drivers use these too, and are best left alone.
  if (interpreter || library.starts_with("mmap.") || library.starts_with("fcntl.")) {
    if (symbol == "mmap" || symbol == "mmap64") return reinterpret_cast<void*>(&HookMmap);
    if (symbol == "fcntl" || symbol == "fcntl64") return reinterpret_cast<void*>(&HookFcntl);
  }
  const Hooks& hooks = interpreter ? for_interpreter : for_libraries;
  const auto found = hooks.find(symbol);
  return found == hooks.end() ? nullptr : found->second;
}

}  // namespace

std::string HookLibc() {
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  // Never destroyed: the hooks stay in place while the process exits.
  static Rebinder& rebinder = *new Rebinder(Choose);
  rebinder.Refresh();
  return rebinder.failures().empty() ? "" : rebinder.failures().front();
}

}  // namespace sureload
