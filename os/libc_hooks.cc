#include "os/libc_hooks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "os/fork.h"
#include "os/listener.h"
#include "os/page_traps.h"
#include "os/rebinder.h"

// A hook calls the function that it stands for by its plain name. Our own library is not rebound,
// so that reaches the C library, or whatever was preloaded before it. The 64-bit twins are the same
// functions on the processors that we support.

// What dlsym finds depends on who calls it, so its hook must jump there and not call it.
extern "C" {
[[gnu::visibility("hidden")]] void* SureloadHookDlsym(void* library, const char* symbol);
[[gnu::visibility("hidden"), gnu::used]] void* SureloadBeforeDlsym();
}
#if defined(__x86_64__)
#define SURELOAD_JUMP_TO_DLSYM                           \
  "endbr64\n push %rdi\n push %rsi\n sub $8, %rsp\n"     \
  "call SureloadBeforeDlsym\n add $8, %rsp\n pop %rsi\n" \
  "pop %rdi\n jmp *%rax\n"
#elif defined(__aarch64__)
#define SURELOAD_JUMP_TO_DLSYM                                    \
  "hint 34\n stp x29, x30, [sp, -32]!\n stp x0, x1, [sp, 16]\n"   \
  "bl SureloadBeforeDlsym\n mov x16, x0\n ldp x0, x1, [sp, 16]\n" \
  "ldp x29, x30, [sp], 32\n br x16\n"
#else
// The Rebinder installs nothing on other processors.
#define SURELOAD_JUMP_TO_DLSYM ""
#endif
asm(".pushsection .text\n .balign 16\n .globl SureloadHookDlsym\n .hidden SureloadHookDlsym\n"
    "SureloadHookDlsym:\n" SURELOAD_JUMP_TO_DLSYM ".popsection\n");

namespace sureload {
namespace {

Admission Admit(int directory, const char* path, int flags, bool interpreter) {
  const CurrentListener listener(directory, path);
  if (listener.get() == nullptr || path == nullptr) return {};
  const Admission admission =
      listener.get()->Admit(directory, path, flags, {listener.kin(), interpreter});
  if (admission.error != 0) errno = admission.error;
  return admission;
}

template <typename Real>
int Open(int directory, const char* path, int flags, bool interpreter, Real real) {
  const Admission admission = Admit(directory, path, flags, interpreter);
  return admission.error != 0 || admission.descriptor >= 0 ? admission.descriptor : real();
}

mode_t TakeMode(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

template <auto real, bool interpreter>
int HookOpen(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = TakeMode(flags, rest);
  va_end(rest);
  return Open(AT_FDCWD, path, flags, interpreter, [&] { return real(path, flags, mode); });
}

template <auto real, bool interpreter>
int HookOpenAt(int directory, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = TakeMode(flags, rest);
  va_end(rest);
  return Open(directory, path, flags, interpreter,
              [&] { return real(directory, path, flags, mode); });
}

int HookFortifiedOpen(const char* path, int flags) { return HookOpen<open, false>(path, flags, 0); }

int HookFortifiedOpenAt(int directory, const char* path, int flags) {
  return HookOpenAt<openat, false>(directory, path, flags, 0);
}

int FlagsOfMode(std::string_view mode) {
  const auto has = [&](char letter) { return mode.find(letter) != std::string_view::npos; };
  int flags = has('e') ? O_CLOEXEC : 0;
  if (!mode.starts_with('r')) flags |= O_CREAT | (mode.starts_with('a') ? O_APPEND : O_TRUNC);
  if (has('+')) return flags | O_RDWR;
  return flags | (mode.starts_with('r') ? O_RDONLY : O_WRONLY);
}

template <auto real>
FILE* HookFopen(const char* path, const char* mode) {
  const Admission admission = Admit(AT_FDCWD, path, FlagsOfMode(mode), false);
  if (admission.error != 0) return nullptr;
  if (admission.descriptor < 0) return real(path, mode);
  FILE* stream = fdopen(admission.descriptor, mode);
  if (stream == nullptr) close(admission.descriptor);
  return stream;
}

// The stream keeps its descriptor's number, so the C library has to open the file itself. The
// program loses its locks on the file either way, as that closes a descriptor of it too.
template <auto real>
FILE* HookFreopen(const char* path, const char* mode, FILE* stream) {
  const Admission admission = Admit(AT_FDCWD, path, FlagsOfMode(mode), false);
  if (admission.descriptor >= 0) close(admission.descriptor);
  return admission.error != 0 ? nullptr : real(path, mode, stream);
}

template <auto real, bool interpreter, typename Argument>
int HookStatus(const char* path, Argument argument) {
  const int result = real(path, argument);
  if (result == 0 || errno != ENOENT) return result;
  if (const CurrentListener listener(AT_FDCWD, path); listener.get() != nullptr)
    listener.get()->NoteAbsent(path, {listener.kin(), interpreter});
  errno = ENOENT;
  return result;
}

// What `stat` compiles to against a C library before 2.33.
template <bool interpreter>
int HookVersionedStatus(int /*version*/, const char* path, struct stat* status) {
  return HookStatus<stat, interpreter>(path, status);
}

void NoteChange(int directory, const char* path, bool cut = false) {
  if (const CurrentListener listener; listener.get() != nullptr && path != nullptr)
    listener.get()->NoteChange(directory, path, cut);
}

int HookTruncate(const char* path, off_t size) {
  NoteChange(AT_FDCWD, path, true);
  return truncate(path, size);
}

int HookUnlink(const char* path) {
  NoteChange(AT_FDCWD, path);
  return unlink(path);
}

int HookUnlinkAt(int directory, const char* path, int flags) {
  NoteChange(directory, path);
  return unlinkat(directory, path, flags);
}

int HookRenameAt(int from_directory, const char* from, int to_directory, const char* to) {
  NoteChange(from_directory, from);
  NoteChange(to_directory, to);
  return renameat(from_directory, from, to_directory, to);
}

int HookRename(const char* from, const char* to) {
  NoteChange(AT_FDCWD, from);
  NoteChange(AT_FDCWD, to);
  return rename(from, to);
}

// A read of a pipe or a socket may wait for ever, and must not hold on to a listener meanwhile.
bool IsHeard(int descriptor, FileStatus& status) {
  if (!AnyoneListens() || descriptor < 0) return false;
  const int error = errno;
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  errno = error;
  return regular;
}

template <typename Real>
ssize_t Read(int descriptor, std::span<const iovec> pieces, std::optional<std::int64_t> offset,
             Real real) {
  FileStatus status;
  if (!IsHeard(descriptor, status)) return real();
  const CurrentListener listener(descriptor, status);
  if (listener.get() == nullptr) return real();
  return listener.get()->Read({descriptor, status, pieces, offset, std::ref(real)},
                              {listener.kin()});
}

template <auto real, typename... Offset>
ssize_t HookRead(int descriptor, void* out, std::size_t size, Offset... offset) {
  const iovec piece{out, size};
  return Read(descriptor, {&piece, 1}, {offset...},
              [&] { return real(descriptor, out, size, offset...); });
}

// What `read` and `pread` compile to where the compiler knows the buffer's size.
ssize_t HookFortifiedRead(int descriptor, void* out, std::size_t size, std::size_t room) {
  if (size > room) std::abort();
  return HookRead<read>(descriptor, out, size);
}

ssize_t HookFortifiedPread(int descriptor, void* out, std::size_t size, off_t offset,
                           std::size_t room) {
  if (size > room) std::abort();
  return HookRead<pread, off_t>(descriptor, out, size, offset);
}

template <auto real, typename... Offset>
ssize_t HookVectorRead(int descriptor, const iovec* pieces, int count, Offset... offset) {
  return Read(descriptor, {pieces, static_cast<std::size_t>(std::max(count, 0))}, {offset...},
              [&] { return real(descriptor, pieces, count, offset...); });
}

ssize_t HookPreadv2(int descriptor, const iovec* pieces, int count, off_t offset, int flags) {
  return Read(descriptor, {pieces, static_cast<std::size_t>(std::max(count, 0))},
              offset == -1 ? std::nullopt : std::optional(offset),
              [&] { return preadv2(descriptor, pieces, count, offset, flags); });
}

// The kernel copies with no buffer that we could look into, so the bytes are read once before.
// Returns false with errno set.
bool MayCopy(int descriptor, const off_t* offset, std::size_t size) {
  FileStatus status;
  if (!IsHeard(descriptor, status)) return true;
  if (const CurrentListener listener(descriptor, status);
      listener.get() == nullptr || !listener.get()->Verifies(descriptor, status))
    return true;
  std::vector<std::byte> piece(std::min<std::size_t>(size, 1 << 20));
  off_t at = offset != nullptr ? *offset : lseek(descriptor, 0, SEEK_CUR);
  for (ssize_t count = 1; size > 0 && count > 0; size -= count, at += count) {
    count = HookRead<pread, off_t>(descriptor, piece.data(), std::min(size, piece.size()), at);
    if (count < 0) return errno != EIO;
  }
  return true;
}

ssize_t HookSendfile(int to, int from, off_t* offset, std::size_t size) {
  return MayCopy(from, offset, size) ? sendfile(to, from, offset, size) : -1;
}

ssize_t HookCopyFileRange(int from, off_t* offset, int to, off_t* to_offset, std::size_t size,
                          unsigned flags) {
  return MayCopy(from, offset, size) ? copy_file_range(from, offset, to, to_offset, size, flags)
                                     : -1;
}

// Gives the `count` of a write that has been made. With no `offset`, it was at the position.
ssize_t Wrote(int descriptor, ssize_t count, std::optional<std::int64_t> offset) {
  FileStatus status;
  if (count <= 0 || descriptor <= STDERR_FILENO || !AnyoneListensToWrites()) return count;
  const int error = errno;
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    const std::int64_t start = offset ? *offset : lseek(descriptor, 0, SEEK_CUR) - count;
    TellOfWrite(descriptor, status,
                {static_cast<std::uint64_t>(std::max<std::int64_t>(start, 0)),
                 static_cast<std::uint64_t>(count)});
  }
  errno = error;
  return count;
}

// For write, pwrite and their kin that take several buffers.
template <auto real, typename Data, typename Size, typename... Offset>
ssize_t HookWrite(int descriptor, const Data* data, Size size, Offset... offset) {
  return Wrote(descriptor, real(descriptor, data, size, offset...), {offset...});
}

ssize_t HookPwritev2(int descriptor, const iovec* pieces, int count, off_t offset, int flags) {
  return Wrote(descriptor, pwritev2(descriptor, pieces, count, offset, flags),
               offset == -1 ? std::nullopt : std::optional(offset));
}

// What is cut off counts as written, as does the byte before it. Of what is added, the end does.
int HookFtruncate(int descriptor, off_t size) {
  const auto before = AnyoneListensToWrites() ? StatusOf(descriptor) : std::nullopt;
  const int result = ftruncate(descriptor, size);
  if (result != 0 || !before || size == before->st_size) return result;
  const off_t start = std::max<off_t>(size - 1, 0);
  Wrote(descriptor, std::max(size, before->st_size) - start, start);
  return result;
}

ssize_t (*stream_read)(FILE*, void*, ssize_t) = nullptr;
ssize_t (*stream_write)(FILE*, const void*, ssize_t) = nullptr;

ssize_t HookStreamRead(FILE* stream, void* out, ssize_t size) {
  const iovec piece{out, static_cast<std::size_t>(size)};
  return Read(fileno_unlocked(stream), {&piece, 1}, std::nullopt,
              [&] { return stream_read(stream, out, size); });
}

ssize_t HookStreamWrite(FILE* stream, const void* data, ssize_t size) {
  return Wrote(fileno_unlocked(stream), stream_write(stream, data, size), std::nullopt);
}

// fread, fgets, fwrite and the rest work from within the C library, where no relocation leads. But
// they all go through the table of functions that its streams on files share.
template <typename Function>
void HookStreams(Rebinder& rebinder, const char* symbol, Function*& real, Function* hook) {
  constexpr std::size_t kTableSize = 21;
  void* const address = dlsym(RTLD_DEFAULT, symbol);
  real = reinterpret_cast<Function*>(address);
  for (const char* name : {"_IO_file_jumps", "_IO_wfile_jumps"}) {
    auto* const start = static_cast<void**>(dlsym(RTLD_DEFAULT, name));
    const std::span table(start, start != nullptr && real != nullptr ? kTableSize : 0);
    const auto slot = std::ranges::find(table, address);
    rebinder.Overwrite(slot == table.end() ? nullptr : &*slot, reinterpret_cast<void*>(hook),
                       "the C library's streams");
  }
}

// Allocators call this too, but with no file, so for them it does nothing more.
void* HookMmap(void* address, std::size_t size, int protection, int flags, int descriptor,
               off_t offset) {
  void* const start = mmap(address, size, protection, flags, descriptor, offset);
  FileStatus status;
  if (start == MAP_FAILED || (flags & MAP_ANONYMOUS) != 0 || !IsHeard(descriptor, status))
    return start;
  if (const CurrentListener listener(descriptor, status); listener.get() != nullptr) {
    const FileMap map{reinterpret_cast<std::uintptr_t>(start),
                      size,
                      static_cast<std::uint64_t>(offset),
                      protection,
                      (flags & MAP_SHARED) != 0,
                      status.st_ino};
    if (!listener.get()->AdmitMap(descriptor, status, map, {listener.kin()})) {
      Unmap(start, size);
      errno = EIO;
      return MAP_FAILED;
    }
  }
  return start;
}

using Hooks = std::unordered_map<std::string_view, Rebinder::StandIn>;

template <bool interpreter>
Hooks MakeHooks() {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const auto hook = [&](auto* function, auto*... real) {
    return Rebinder::StandIn{address(function), address(real)...};
  };
  return {
      {"open", hook(&HookOpen<open, interpreter>, &open)},
      {"open64", hook(&HookOpen<open64, interpreter>, &open64)},
      {"openat", hook(&HookOpenAt<openat, interpreter>, &openat)},
      {"openat64", hook(&HookOpenAt<openat64, interpreter>, &openat64)},
      {"__open_2", hook(&HookFortifiedOpen)},
      {"__open64_2", hook(&HookFortifiedOpen)},
      {"__openat_2", hook(&HookFortifiedOpenAt)},
      {"__openat64_2", hook(&HookFortifiedOpenAt)},
      {"fopen", hook(&HookFopen<fopen>, &fopen)},
      {"fopen64", hook(&HookFopen<fopen64>, &fopen64)},
      {"freopen", hook(&HookFreopen<freopen>, &freopen)},
      {"freopen64", hook(&HookFreopen<freopen64>, &freopen64)},
      {"stat", hook(&HookStatus<stat, interpreter, struct stat*>)},
      {"stat64", hook(&HookStatus<stat64, interpreter, struct stat64*>)},
      {"__xstat", hook(&HookVersionedStatus<interpreter>)},
      {"__xstat64", hook(&HookVersionedStatus<interpreter>)},
      {"access", hook(&HookStatus<access, interpreter, int>)},
      {"read", hook(&HookRead<read>, &read)},
      {"pread", hook(&HookRead<pread, off_t>, &pread)},
      {"pread64", hook(&HookRead<pread64, off64_t>, &pread64)},
      {"__read_chk", hook(&HookFortifiedRead)},
      {"__pread_chk", hook(&HookFortifiedPread)},
      {"__pread64_chk", hook(&HookFortifiedPread)},
      {"readv", hook(&HookVectorRead<readv>, &readv)},
      {"preadv", hook(&HookVectorRead<preadv, off_t>, &preadv)},
      {"preadv64", hook(&HookVectorRead<preadv64, off64_t>, &preadv64)},
      {"preadv2", hook(&HookPreadv2, &preadv2)},
      {"preadv64v2", hook(&HookPreadv2, &preadv64v2)},
      {"sendfile", hook(&HookSendfile, &sendfile)},
      {"sendfile64", hook(&HookSendfile, &sendfile64)},
      {"copy_file_range", hook(&HookCopyFileRange, &copy_file_range)},
      {"write", hook(&HookWrite<write, void, std::size_t>, &write)},
      {"pwrite", hook(&HookWrite<pwrite, void, std::size_t, off_t>, &pwrite)},
      {"pwrite64", hook(&HookWrite<pwrite64, void, std::size_t, off64_t>, &pwrite64)},
      {"writev", hook(&HookWrite<writev, iovec, int>, &writev)},
      {"pwritev", hook(&HookWrite<pwritev, iovec, int, off_t>, &pwritev)},
      {"pwritev64", hook(&HookWrite<pwritev64, iovec, int, off64_t>, &pwritev64)},
      {"pwritev2", hook(&HookPwritev2, &pwritev2)},
      {"pwritev64v2", hook(&HookPwritev2, &pwritev64v2)},
      {"ftruncate", hook(&HookFtruncate, &ftruncate)},
      {"ftruncate64", hook(&HookFtruncate, &ftruncate64)},
      {"mmap", hook(&HookMmap, &mmap)},
      {"mmap64", hook(&HookMmap, &mmap64)},
      {"munmap", hook(&Unmap, &munmap)},
      {"rename", hook(&HookRename, &rename)},
      {"renameat", hook(&HookRenameAt, &renameat)},
      {"unlink", hook(&HookUnlink, &unlink)},
      {"unlinkat", hook(&HookUnlinkAt, &unlinkat)},
      {"truncate", hook(&HookTruncate, &truncate)},
      {"truncate64", hook(&HookTruncate, &truncate64)},
      {"pthread_create", hook(&StartHeardThread)},
      // Code finds its way into a library that it has just loaded through this. A hook on dlopen
      // would change whose search path that uses.
      {"dlsym", hook(&SureloadHookDlsym)},
  };
}

Rebinder::StandIn Choose(std::string_view library, std::string_view symbol) {
  static const Hooks& for_interpreter = *new Hooks(MakeHooks<true>());
  static const Hooks& for_libraries = *new Hooks(MakeHooks<false>());
  const bool interpreter = library.empty() || library.starts_with("libpython");
  const Hooks& hooks = interpreter ? for_interpreter : for_libraries;
  const auto found = hooks.find(symbol);
  return found == hooks.end() ? Rebinder::StandIn{} : found->second;
}

// Under ForkLocks::hooks. Never destroyed: the hooks stay in place while the process exits.
Rebinder* process_rebinder = nullptr;

}  // namespace

std::string HookLibc() {
  const Unheard unheard;
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  if (process_rebinder == nullptr) {
    process_rebinder = new Rebinder(Choose);
    HookStreams(*process_rebinder, "_IO_file_read", stream_read, HookStreamRead);
    HookStreams(*process_rebinder, "_IO_file_write", stream_write, HookStreamWrite);
  }
  process_rebinder->Refresh();
  const std::vector<std::string>& failures = process_rebinder->failures();
  return failures.empty() ? "" : failures.front();
}

}  // namespace sureload

void* SureloadBeforeDlsym() {
  // The caller may hold the linker's lock, which a thread that is rebinding waits for.
  if (const sureload::CurrentListener listener; listener.get() != nullptr) {
    const std::unique_lock lock(sureload::ForkLocks::Get().hooks, std::try_to_lock);
    if (lock) sureload::process_rebinder->Refresh();
  }
  return reinterpret_cast<void*>(&dlsym);
}
