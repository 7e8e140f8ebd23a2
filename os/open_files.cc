#include "os/open_files.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <string_view>

#include "os/descriptor.h"
#include "os/file_lock.h"

namespace sureload {
namespace {

constexpr std::string_view kDeletedMark = " (deleted)";

// Empty if the process has gone, or may not be looked into.
std::string ReadProcFile(const std::string& path) {
  const Descriptor file = Descriptor::Open(path, O_RDONLY);
  std::string text;
  std::array<char, 16384> piece{};
  for (std::int64_t count = 0; (count = file.Read(piece)) > 0;) text.append(piece.data(), count);
  return text;
}

std::vector<FileMap> FileMapsOf(const std::string& process) {
  std::vector<FileMap> maps;
  std::istringstream lines(ReadProcFile(process + "/maps"));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t name = line.find('/');
    if (name == std::string::npos || line.ends_with(kDeletedMark)) continue;
    // As in "7f00-7f10 r--s 00001000 fe:00 1234 /data/train.bin".
    FileMap& map = maps.emplace_back(FileMap{.path = line.substr(name)});
    char* at = line.data();
    map.start = std::strtoull(at, &at, 16);
    map.length = std::strtoull(at + 1, &at, 16) - map.start;
    map.protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                     (at[3] == 'x' ? PROT_EXEC : 0);
    map.shared = at[4] == 's';
    map.offset = std::strtoull(at + 5, &at, 16);
    map.inode = std::strtoull(&line[line.find(' ', at + 1 - line.data())], nullptr, 10);
  }
  return maps;
}

// The links in a process's folder `fd`. They come and go meanwhile, so no error means anything.
std::vector<std::filesystem::path> DescriptorLinks(const std::string& process) {
  std::vector<std::filesystem::path> links;
  std::error_code gone;
  for (std::filesystem::directory_iterator each(process + "/fd", gone), end; !gone && each != end;
       each.increment(gone))
    links.push_back(each->path());
  return links;
}

// Asks no file system, since one of the process's other files may be on one that hangs.
std::optional<std::pair<dev_t, ino_t>> InodeBehind(const std::filesystem::path& link) {
  struct statx found{};
  if (statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &found) != 0)
    return std::nullopt;
  return std::pair(makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino);
}

bool LeadsTo(const std::filesystem::path& link, const FileStatus& file) {
  return InodeBehind(link) == std::pair(file.st_dev, file.st_ino);
}

// The link's own permissions say how its descriptor was opened.
bool Allows(const std::filesystem::path& link, mode_t permission) {
  FileStatus status{};
  return lstat(link.c_str(), &status) == 0 && (status.st_mode & permission) != 0;
}

// /proc gives it in ticks since the machine started, as the 22nd field. The second may hold spaces.
std::chrono::nanoseconds FindStartTime() noexcept try {
  const std::string line = ReadProcFile("/proc/self/stat");
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  std::int64_t ticks = 0;
  fields >> ticks;
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  return FileClock() - Since1970(since_boot) +
         std::chrono::milliseconds(ticks * 1000 / sysconf(_SC_CLK_TCK));
} catch (const std::exception&) {
  return {};
}

// As the library loads, so that forked workers have their parent's.
const std::chrono::nanoseconds kStartTime = FindStartTime();

}  // namespace

bool FileMap::writes() const { return shared && (protection & PROT_WRITE) != 0; }

std::vector<FileMap> FileMaps() { return FileMapsOf("/proc/self"); }

std::string PathOf(int descriptor) {
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", descriptor), ignored);
  return path.starts_with('/') && !path.ends_with(kDeletedMark) ? path : "";
}

DescriptorsByFile ReadableDescriptors() {
  DescriptorsByFile found;
  for (const auto& link : DescriptorLinks("/proc/self")) {
    if (const auto inode = Allows(link, S_IRUSR) ? InodeBehind(link) : std::nullopt)
      found.emplace(*inode, std::stoi(link.filename()));
  }
  return found;
}

bool IsOpenForWriting(const FileStatus& file, int except) {
  const std::filesystem::path excepted = fmt::format("/proc/self/fd/{}", except);
  const auto writes_through = [&](const std::filesystem::path& link) {
    return link != excepted && Allows(link, S_IWUSR) && LeadsTo(link, file);
  };
  const auto writes_into = [&](const FileMap& map) {
    return map.writes() && map.inode == file.st_ino && LeadsTo(map.path, file);
  };
  const std::array<std::string, 2> processes = {"/proc/self", fmt::format("/proc/{}", getppid())};
  return std::ranges::any_of(processes, [&](const std::string& process) {
    return std::ranges::any_of(DescriptorLinks(process), writes_through) ||
           std::ranges::any_of(FileMapsOf(process), writes_into);
  });
}

std::chrono::nanoseconds ProcessStartTime() { return kStartTime; }

void UnsharePositions(const std::function<bool(const std::string& path, bool writes)>& wanted) {
  for (const auto& link : DescriptorLinks("/proc/self")) {
    const int shared = std::stoi(link.filename());
    const std::string path = shared > STDERR_FILENO && Allows(link, S_IRUSR) ? PathOf(shared) : "";
    if (path.empty() || !wanted(path, Allows(link, S_IWUSR))) continue;
    const auto status = StatusOf(shared);
    // A lock belongs to the open file that this would replace.
    if (!status || !S_ISREG(status->st_mode) || IsLocked(shared) ||
        ReadProcFile(fmt::format("/proc/self/fdinfo/{}", shared)).find("lock:") !=
            std::string::npos)
      continue;
    const Descriptor own = Descriptor::Open(link, fcntl(shared, F_GETFL) & ~O_NOFOLLOW);
    if (own.valid()) own.Replace(shared);
  }
}

}  // namespace sureload
