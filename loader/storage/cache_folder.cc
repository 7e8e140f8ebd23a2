#include "loader/storage/cache_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>
#include <span>
#include <system_error>
#include <tuple>
#include <vector>

#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "loader/storage/cache_errors.h"
#include "os/descriptor.h"
#include "os/file_lock.h"
#include "os/file_part.h"
#include "os/file_status.h"
#include "os/readers.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

// A copy starts with the checksum of its key and its bytes, in hex.
constexpr std::size_t kHeader = 16;

// Nothing else is ever removed to make room.
bool IsNamedAsACopy(const fs::path& path) {
  constexpr std::size_t kDigits = 30;
  const std::string stem = path.stem();
  return stem.size() == kDigits && stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string Checksum(const std::string& key, std::string_view bytes) {
  Hasher hasher;
  hasher.Add(key);
  hasher.Add(bytes);
  return Hex(hasher.digest());
}

std::uint64_t OnDisk(std::uint64_t size) { return (size + 4095) / 4096 * 4096; }

// None if it is no folder, or has been deleted.
std::vector<fs::path> NamesIn(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    names.push_back(entry->path());
  if (!MeansAbsent(error.value())) RequireCacheWrite(folder, error);
  return names;
}

}  // namespace

// Only this folder of its own is ever cleared out, whatever else the user's holds.
CacheFolder::CacheFolder(const LocalCache& options)
    : folder_(fs::path(options.path) / "sureload-cache-1"), limit_(options.bytes) {
  RequireCacheWrite(folder_, MakePrivateFolder(folder_));
}

void CacheFolder::Require(bool succeeded) const { RequireCacheWrite(folder_, succeeded); }

std::string CacheFolder::PathOf(const std::string& key) const {
  const std::string name = Hex(Hash(key)) + Hex(Hash(key + "\n"));
  return fmt::format("{}/{}/{}", folder_, name.substr(0, 2), name.substr(2));
}

std::optional<std::string> CacheFolder::Get(const std::string& key) const {
  const std::string path = PathOf(key);
  std::string bytes;
  try {
    const auto file = LocalFileSystem()->Open(path, Cache::kUse);
    bytes.resize(std::min(file->Size(), limit_));
    bytes.resize(ReadUpTo(*file, 0, std::as_writable_bytes(std::span(bytes))));
  } catch (const std::system_error& error) {
    if (MeansAbsent(error.code().value())) return std::nullopt;
    throw;
  }
  if (bytes.size() < kHeader ||
      !bytes.starts_with(Checksum(key, std::string_view(bytes).substr(kHeader))))
    throw StorageError(EINVAL, "had a damaged copy in the cache", Reason::kChecksum);
  // Only the access time, as a reader takes a new mtime for a write. Failing only ages the copy.
  MarkAccessed(path);
  bytes.erase(0, kHeader);
  return bytes;
}

bool CacheFolder::Has(const std::string& key) const { return StatusOf(PathOf(key)).has_value(); }

void CacheFolder::Remove(const std::string& key) const {
  Require(std::remove(PathOf(key).c_str()) == 0 || MeansAbsent(errno));
}

// Returns what is left. It also corrects the count, for copies that were replaced or removed.
std::uint64_t CacheFolder::Evict(std::uint64_t target) const {
  std::vector<std::tuple<std::chrono::nanoseconds, std::uint64_t, std::string>> copies;
  std::uint64_t used = 0;
  for (const fs::path& part : NamesIn(folder_)) {
    if (std::error_code error; fs::is_symlink(part, error)) continue;
    for (const fs::path& copy : NamesIn(part)) {
      ReadContext::NoteProgress();
      if (const auto status = IsNamedAsACopy(copy) ? StatusOf(copy) : std::nullopt)
        used += std::get<1>(
            copies.emplace_back(Since1970(status->st_atim), OnDisk(status->st_size), copy));
    }
  }
  std::ranges::sort(copies);
  for (const auto& [accessed, size, path] : copies) {
    if (used <= target) break;
    Require(std::remove(path.c_str()) == 0 || errno == ENOENT);
    used -= size;
    ReadContext::NoteProgress();
  }
  return used;
}

void CacheFolder::Put(const std::string& key, std::string_view bytes) const {
  // A folder that is being deleted can go between any two steps, even within making it.
  constexpr int kMostTries = 16;
  std::error_code error;
  for (int tries = 0; tries < kMostTries; ++tries) {
    error = TryToPut(key, bytes);
    if (error.value() != ENOENT && error.value() != EEXIST) break;
  }
  RequireCacheWrite(folder_, error);
}

std::error_code CacheFolder::TryToPut(const std::string& key, std::string_view bytes) const {
  const std::uint64_t size = OnDisk(kHeader + bytes.size());
  if (size > limit_) return {};
  const std::string path = PathOf(key);
  const std::string temporary = fmt::format("{}.{:08x}", path, std::random_device()());
  const std::string header = Checksum(key, bytes);
  std::error_code error = MakePrivateFolder(folder_);
  if (!error) fs::create_directory(fs::path(path).parent_path(), error);
  if (error) return error;
  const Descriptor count = Descriptor::Open(folder_ + "/used", O_RDWR | O_CREAT);
  if (!count.valid()) return LastError();
  Descriptor file;
  {
    const FileLock lock(count.get());
    Require(lock.held());
    std::uint64_t used = 0;
    const std::span stored(reinterpret_cast<char*>(&used), sizeof used);
    const bool counted = count.ReadAt(0, stored) == sizeof used;
    if (!counted || used > limit_ - size) used = Evict(std::min(limit_ - size, limit_ / 10 * 9));
    used += size;
    Require(count.WriteAt(0, {stored.data(), stored.size()}));
    // At its full size before the lock goes, so that any count includes it.
    file = Descriptor::Open(temporary, O_WRONLY | O_CREAT | O_EXCL);
    if (!file.valid()) return LastError();
    Require(file.Resize(kHeader + bytes.size()));
  }
  Require(file.Write(header) && file.Write(bytes));
  // Under the lock, or a count that is under way could miss both names. ENOENT: it was evicted.
  const FileLock lock(count.get());
  Require(std::rename(temporary.c_str(), path.c_str()) == 0 || errno == ENOENT);
  return {};
}

}  // namespace sureload
