// Mirrors a flat folder through FUSE. The first open of one file serves a tail of NaN, which the
// kernel then keeps in its page cache.
//
//   garbage_mirror FOLDER FILE MOUNT_POINT

#define FUSE_USE_VERSION 31
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <string>

#include "loader/io/descriptor.h"

namespace {

const char* folder = nullptr;
const char* victim = nullptr;
bool victim_opened = false;

std::string Real(const char* path) { return std::string(folder) + path; }

int GetAttributes(const char* path, struct stat* status, fuse_file_info* /*file*/) {
  return stat(Real(path).c_str(), status) == 0 ? 0 : -errno;
}

int List(const char* /*path*/, void* out, fuse_fill_dir_t fill, off_t /*offset*/,
         fuse_file_info* /*file*/, fuse_readdir_flags /*flags*/) {
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    fill(out, entry.path().filename().c_str(), nullptr, 0, FUSE_FILL_DIR_PLUS);
  return 0;
}

int Open(const char* path, fuse_file_info* file) {
  file->keep_cache = 1;
  file->fh = std::strcmp(path + 1, victim) == 0 && !std::exchange(victim_opened, true) ? 1 : 0;
  return 0;
}

int Read(const char* path, char* out, std::size_t size, off_t offset, fuse_file_info* file) {
  const sureload::Descriptor real(open(Real(path).c_str(), O_RDONLY));
  const ssize_t count = pread(real.get(), out, size, offset);
  const off_t tail = lseek(real.get(), 0, SEEK_END) / 2;
  for (ssize_t i = 0; file->fh == 1 && i < count; ++i) {
    if (offset + i >= tail) out[i] = '\xff';
  }
  return count < 0 ? -errno : static_cast<int>(count);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  folder = argv[1];
  victim = argv[2];
  fuse_operations operations{};
  operations.getattr = GetAttributes;
  operations.readdir = List;
  operations.open = Open;
  operations.read = Read;
  // One thread; it returns once the mount is there, and goes on in the background.
  std::string single = "-s";
  std::array arguments = {argv[0], single.data(), argv[3]};
  return fuse_main(arguments.size(), arguments.data(), &operations, nullptr);
}
