// Mirrors a folder through FUSE, read-only, and makes some opens of its files go wrong.
//
//   faulty_mirror FOLDER MOUNT_POINT JOURNAL [FAULT:OPENS:FILE | random:ONE_IN]...
//
// A rule spoils the first OPENS opens of FILE, or of each file if that is "*". `random` starts a
// fault at one open in ONE_IN, which lasts for one, two or four opens. Each fault adds a line to
// JOURNAL when it is first served. The kernel keeps what was served in its page cache.
//
//   garbage  the second half is 0xff        eio, estale  reads fail
//   zeros    all is zero, with no error     slow         the open takes 30 ms
//   hang     a read never returns           stall        a read takes 400 ms
//   long     a read takes 3 s                late         as zeros, once, from open number OPENS on
//   noise    the second half is random
//
// `hang` on a folder's path stops its listing. It prints "mounted" when it is ready.

#define FUSE_USE_VERSION 35

#include <fcntl.h>
#include <fuse3/fuse.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "os/descriptor.h"

namespace sureload {
namespace {

using namespace std::chrono_literals;

struct Incident {
  std::string fault;
  int opens = 0;
  bool late = false;
  bool served = false;
};

struct Handle {
  Descriptor file;
  std::shared_ptr<Incident> incident;
};

struct Mirror {
  std::string folder;
  Descriptor journal;
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Incident>> incidents;
  unsigned one_in = 0;
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): faults must repeat.

  std::shared_ptr<Incident> NextOpen(const std::string& path) {
    const std::scoped_lock lock(mutex);
    auto found = incidents.find(path);
    if (found == incidents.end() && incidents.contains("/*"))
      found = incidents.emplace(path, std::make_shared<Incident>(*incidents["/*"])).first;
    if (found == incidents.end() && one_in > 0 && random() % one_in == 0) {
      constexpr std::array kFaults = {"garbage", "zeros", "eio", "estale"};
      constexpr std::array kOpens = {1, 1, 2, 4};
      const bool stall = random() % 100 == 0;
      found =
          incidents
              .emplace(path, std::make_shared<Incident>(stall ? Incident{"stall", 1}
                                                              : Incident{kFaults.at(random() % 4),
                                                                         kOpens.at(random() % 4)}))
              .first;
    }
    if (found == incidents.end()) return nullptr;
    // A loader that is closed may drop a file that it has opened and not yet read.
    if (Incident& rule = *found->second; rule.late)
      return --rule.opens <= 0 && !rule.served ? found->second : nullptr;
    if (found->second->opens-- > 0) return found->second;
    // The open after a random fault is always good, so that no two faults run together.
    if (one_in > 0) incidents.erase(found);
    return nullptr;
  }

  std::shared_ptr<Incident> RuleFor(const std::string& path) {
    const std::scoped_lock lock(mutex);
    return incidents.contains(path) ? incidents[path] : nullptr;
  }

  void Serve(Incident& incident, const char* path) {
    const std::scoped_lock lock(mutex);
    if (!std::exchange(incident.served, true) &&
        !journal.Write(incident.fault + " " + (path + 1) + "\n"))
      std::abort();
  }
};

Mirror& State() { return *static_cast<Mirror*>(fuse_get_context()->private_data); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): FUSE keeps a handle as an integer.
Handle* HandleOf(fuse_file_info* file) { return reinterpret_cast<Handle*>(file->fh); }

void* Start(fuse_conn_info* /*connection*/, fuse_config* config) {
  config->entry_timeout = config->attr_timeout = 3600;
  std::puts("mounted");
  std::fflush(stdout);
  return &State();
}

int GetAttributes(const char* path, struct stat* status, fuse_file_info* /*file*/) {
  return stat((State().folder + path).c_str(), status) == 0 ? 0 : -errno;
}

int List(const char* path, void* out, fuse_fill_dir_t fill, off_t /*offset*/,
         fuse_file_info* /*file*/, fuse_readdir_flags /*flags*/) {
  if (const auto incident = State().RuleFor(path)) {
    State().Serve(*incident, path);
    std::this_thread::sleep_for(24h);
  }
  for (const auto& entry : std::filesystem::directory_iterator(State().folder + path))
    fill(out, entry.path().filename().c_str(), nullptr, 0, FUSE_FILL_DIR_PLUS);
  return 0;
}

int Open(const char* path, fuse_file_info* file) {
  Descriptor real(open((State().folder + path).c_str(), O_RDONLY));
  if (!real.valid()) return -errno;
  auto incident = State().NextOpen(path);
  if (incident && incident->fault == "slow") {
    State().Serve(*incident, path);
    std::this_thread::sleep_for(30ms);
  }
  // Good pages must go for the fault to be read. Its own pages then stay for later opens.
  file->keep_cache = incident ? 0 : 1;
  file->fh = reinterpret_cast<std::uint64_t>(new Handle{std::move(real), std::move(incident)});
  return 0;
}

int Read(const char* path, char* out, std::size_t size, off_t offset, fuse_file_info* file) {
  const Handle& handle = *HandleOf(file);
  const ssize_t count = pread(handle.file.get(), out, size, offset);
  if (count < 0) return -errno;
  if (!handle.incident) return static_cast<int>(count);
  State().Serve(*handle.incident, path);
  const std::string& fault = handle.incident->fault;
  if (fault == "eio" || fault == "estale") return fault == "eio" ? -EIO : -ESTALE;
  if (fault == "hang") std::this_thread::sleep_for(24h);
  if (fault == "long") std::this_thread::sleep_for(3s);
  if (fault == "stall") std::this_thread::sleep_for(400ms);
  if (fault == "zeros") std::fill_n(out, count, 0);
  const off_t tail = lseek(handle.file.get(), 0, SEEK_END) / 2;
  if (fault == "garbage")
    std::fill(out + std::clamp<off_t>(tail - offset, 0, count), out + count, '\xff');
  if (fault == "noise") {
    std::generate(out + std::clamp<off_t>(tail - offset, 0, count), out + count,
                  std::mt19937(offset));
  }
  return static_cast<int>(count);
}

int Release(const char* /*path*/, fuse_file_info* file) {
  delete HandleOf(file);
  return 0;
}

int Run(const std::vector<std::string>& arguments) {
  Mirror mirror{std::filesystem::absolute(arguments.at(1)),
                Descriptor(open(arguments.at(3).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666))};
  for (const std::string& rule : std::span(arguments).subspan(4)) {
    const std::size_t colon = rule.find(':');
    const int count = std::stoi(rule.substr(colon + 1));
    if (rule.starts_with("random:")) {
      mirror.one_in = count;
    } else {
      const bool late = rule.starts_with("late:");
      mirror.incidents["/" + rule.substr(rule.find(':', colon + 1) + 1)] =
          std::make_shared<Incident>(Incident{late ? "zeros" : rule.substr(0, colon), count, late});
    }
  }
  const fuse_operations operations{.getattr = GetAttributes,
                                   .open = Open,
                                   .read = Read,
                                   .release = Release,
                                   .readdir = List,
                                   .init = Start};
  std::array<std::string, 5> words = {arguments[0], "-f", "-o", "ro,max_threads=256", arguments[2]};
  std::array<char*, 5> pointers{};
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return fuse_main(pointers.size(), pointers.data(), &operations, &mirror);
}

}  // namespace

}  // namespace sureload

int main(int argc, char** argv) { return argc < 4 ? 2 : sureload::Run({argv, argv + argc}); }
