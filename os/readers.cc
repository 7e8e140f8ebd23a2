#include "os/readers.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "os/file_status.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

// `needed` is given in the bits for others.
Readers ThoseWhoHave(mode_t needed, const std::string& path) {
  const auto status = StatusOf(path);
  if (!status) return {.everyone = errno == ENOENT || errno == ENOTDIR};
  if ((status->st_mode >> 3 & needed) != needed) return {};
  if ((status->st_mode & needed) == needed) return {.everyone = true};
  // With an access list, the group's bits are only a bound on what its entries give.
  if (getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0) return {};
  return {.group = status->st_gid};
}

// umask() can only read the mask by setting it, which other threads would meet.
mode_t PresentUmask() {
  std::ifstream status("/proc/self/status");
  mode_t mask = 0;
  for (std::string word; status >> word;) {
    if (word == "Umask:" && status >> std::oct >> mask) return mask;
  }
  return S_IRWXG | S_IRWXO;
}

std::string WithoutLinks(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  return error ? fs::absolute(path) : real;
}

bool IsWithin(const std::string& path, const std::string& folder) {
  return folder == "/" || (path + '/').starts_with(folder + '/');
}

}  // namespace

void Readers::Narrow(const Readers& other) {
  if (everyone) {
    *this = other;
  } else if (!other.everyone && other.group != group) {
    group.reset();
  }
}

Readers ReadersOf(const std::string& path) { return ThoseWhoHave(S_IROTH, path); }

DataReaders::DataReaders(const std::string& root, const std::string& output)
    : root_(WithoutLinks(root)), output_folder_(WithoutLinks(fs::absolute(output).parent_path())) {
  AddFolder(root_);
}

void DataReaders::AddFolder(const std::string& folder) {
  if (!seen_.insert(folder).second) return;
  if (const std::string real = WithoutLinks(folder); real != folder) AddFolder(real);
  if (IsWithin(output_folder_, folder)) return;
  // The names in the data's own folders are part of the data.
  readers_.Narrow(ThoseWhoHave(IsWithin(folder, root_) ? S_IROTH | S_IXOTH : S_IXOTH, folder));
  AddFolder(fs::path(folder).parent_path());
}

void DataReaders::Add(const std::string& path) {
  if (!readers_.everyone && !readers_.group) return;
  const fs::path file = fs::path(root_) / path;
  readers_.Narrow(ReadersOf(file));
  AddFolder(file.parent_path());
  if (std::error_code error; fs::is_symlink(file, error))
    AddFolder(fs::path(WithoutLinks(file)).parent_path());
}

void ShareWith(int descriptor, const Readers& readers, mode_t most) {
  mode_t mode = S_IRUSR | S_IWUSR;
  if (readers.everyone) {
    mode |= S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
  } else if (readers.group && fchown(descriptor, static_cast<uid_t>(-1), *readers.group) == 0) {
    mode |= S_IRGRP | S_IWGRP;
  }
  fchmod(descriptor, mode & most & ~PresentUmask());
}

std::error_code MakePrivateFolder(const std::string& path) {
  std::error_code error;
  fs::create_directories(fs::path(path).parent_path(), error);
  if (error || mkdir(path.c_str(), S_IRWXU) == 0) return error;
  const auto status = errno == EEXIST ? StatusOf(path) : std::nullopt;
  if (status && !S_ISDIR(status->st_mode)) return std::make_error_code(std::errc::not_a_directory);
  if (status && ((status->st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(path.c_str(), S_IRWXU) == 0))
    return {};
  return {errno, std::generic_category()};
}

}  // namespace sureload
