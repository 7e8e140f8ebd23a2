#include "loader/storage/shard_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "loader/io/blocking_pool.h"
#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "loader/io/walk.h"
#include "loader/spec/validate.h"
#include "loader/storage/inflating_file.h"
#include "loader/storage/tar.h"
#include "loader/syntax/pattern.h"
#include "loader/syntax/text_file.h"
#include "os/cpus.h"
#include "os/file_part.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// One shard's scan. It owns all that it touches, as it may be abandoned.
struct Scan {
  std::shared_ptr<FileSystem> storage;
  std::string path;
  Io io;
  bool may_stream = false;
  Compression kind = Compression::kNone;
  std::string version;
  TarContents contents;
  std::vector<std::pair<std::uint64_t, Fault>> recovered;

  TarContents Once(Cache cache) {
    ReadContext::NoteProgress();
    std::shared_ptr<File> file = storage->Open(path, cache);
    std::array<std::byte, 16> start{};
    kind = CompressionOf(std::span(start).first(ReadUpTo(*file, 0, start)));
    version = file->version();
    const std::string_view text = AsText(start);
    if (text.starts_with("BZh91AY") || text.starts_with("\3757zXZ") ||
        (kind != Compression::kNone && !may_stream)) {
      const char* tool = kind == Compression::kZstd   ? "unzstd"
                         : kind == Compression::kGzip ? "gunzip --keep"
                         : text[0] == 'B'             ? "bunzip2 --keep"
                                                      : "unxz --keep";
      throw SpecError(
          fmt::format("{0} is compressed as a whole, so its members cannot be read by offset; "
                      "unpack it with `{1} {0}`, and "
                      "name the .tar in `shards`. Members that are compressed one by one are fine.",
                      path, tool));
    }
    if (kind != Compression::kNone)
      file = Inflating(kind, [this, cache] { return storage->Open(path, cache); });
    return ScanTar(*file);
  }

  void Run() {
    try {
      contents = WithRetries(io, [&] { return Once(Cache::kUse); });
      if (contents.faults.empty()) return;
      recovered =
          std::exchange(contents, WithRetries(io, [&] { return Once(Cache::kBypass); })).faults;
      std::erase_if(recovered, [&](const auto& fault) {
        return std::ranges::any_of(contents.faults,
                                   [&](const auto& other) { return other.first == fault.first; });
      });
    } catch (const std::system_error& error) {
      // Going on without it would give this rank other samples than the rest have.
      throw OutageError(fmt::format("cannot read the shard {}: {}", path, error.what()));
    }
  }
};

void RunAll(const std::vector<std::shared_ptr<Scan>>& scans, const Io& io, bool may_stream) {
  std::mutex mutex;
  std::condition_variable ended;
  std::size_t left = scans.size();
  std::exception_ptr failure;
  const auto finish = [&](const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex);
    if (!failure) failure = error;
    --left;
    ended.notify_one();
  };
  // A stream or a remote file keeps megabytes of what it read.
  const int most = std::min(io.concurrency, may_stream ? 8 : 32);
  BlockingPool pool({std::min(UsableCpus(), most), most,
                     std::chrono::duration_cast<std::chrono::nanoseconds>(
                         std::chrono::duration<double>(10 * io.timeout))});
  for (const auto& scan : scans) {
    const auto late = [&, scan](int) {
      finish(std::make_exception_ptr(OutageError(
          fmt::format("reading the shard {} hangs; the storage seems to be down", scan->path))));
    };
    pool.Run({[scan] { scan->Run(); }, finish, late}, false);
  }
  std::unique_lock lock(mutex);
  ended.wait(lock, [&] { return left == 0 || failure; });
  if (failure) std::rethrow_exception(failure);
}

bool IsWanted(const Spec& spec, const std::string& member) {
  std::vector<std::string_view> values;
  return std::ranges::any_of(spec.fields, [&](const Field& field) {
    return std::ranges::any_of(PathPatterns(field), [&](const std::string& pattern) {
      return Pattern(pattern).Match(member, values);
    });
  });
}

void RefuseRepeat(const Spec& spec, const std::string& name, const std::string& first,
                  const std::string& second) {
  if (!IsWanted(spec, name)) return;
  FailAt(spec.origin, "shards",
         first == second
             ? fmt::format("{} holds {} twice; pack it again with one of them", first, name)
             : fmt::format(
                   "{} is in both {} and {}; start each path with {{shard}}/ to keep them apart",
                   name, first, second));
}

}  // namespace

ShardIndex ScanShards(const Spec& spec, const ShardNames& names,
                      const std::shared_ptr<FileSystem>& storage, bool may_stream) {
  const std::vector<std::string> shards = names.Find(storage);
  std::vector<std::shared_ptr<Scan>> scans;
  for (const std::string& shard : shards)
    scans.push_back(
        std::make_shared<Scan>(Scan{storage, JoinPath(spec.root, shard), spec.io, may_stream}));
  RunAll(scans, spec.io, may_stream);

  ShardIndex index;
  std::vector<std::pair<const TarMember*, std::size_t>> all;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    Scan& scan = *scans[i];
    index.versions[shards[i]] = scan.version;
    const std::string prefix = NamesShards(spec) ? names.Label(shards[i]) + "/" : "";
    std::erase_if(scan.contents.faults, [&](const auto& fault) {
      return !fault.second.found.empty() && !IsWanted(spec, prefix + fault.second.found);
    });
    if (scan.kind != Compression::kNone) index.compressed[shards[i]] = scan.kind;
    for (const auto& [event, faults] : {std::pair{Event::kRecovered, &scan.recovered},
                                        {Event::kRejected, &scan.contents.faults}}) {
      for (const auto& [offset, fault] : *faults)
        index.findings.push_back({.event = event,
                                  .path = shards[i],
                                  .shard = shards[i],
                                  .offset = offset,
                                  .fault = fault,
                                  .reads = 2});
    }
    for (TarMember& member : scan.contents.members) {
      if (std::ranges::any_of(Split(member.name, '/'), IsHidden)) continue;
      member.name.insert(0, prefix);
      all.emplace_back(&member, i);
    }
  }
  std::ranges::stable_sort(
      all, {}, [](const auto& entry) -> const std::string& { return entry.first->name; });
  auto members = std::make_shared<Manifest>();
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto [member, shard] = all[i];
    if (i > 0 && all[i - 1].first->name == member->name) {
      RefuseRepeat(spec, member->name, shards[all[i - 1].second], shards[shard]);
    } else {
      members->Add(member->name, {.size = member->size,
                                  .hash = member->header_hash,
                                  .shard = shards[shard],
                                  .offset = member->offset});
    }
  }
  index.members = std::move(members);
  return index;
}

bool HasNewMembers(const Spec& spec, const ShardIndex& scanned, const Manifest& manifest) {
  std::vector<Pattern> patterns;
  for (const Field& field : spec.fields) {
    for (const std::string& text : PathPatterns(field)) patterns.emplace_back(text);
  }
  std::vector<std::string_view> values;
  bool found = false;
  scanned.members->ForEach([&](std::string_view path, const ManifestEntry&) {
    found = found ||
            (!manifest.Find(path) && std::ranges::any_of(patterns, [&](const Pattern& pattern) {
              return pattern.Match(path, values);
            }));
  });
  return found;
}

std::shared_ptr<const Manifest> MembersIn(const std::shared_ptr<const Manifest>& manifest,
                                          const ShardNames& names) {
  if (!manifest) return nullptr;
  std::set<std::string_view> wanted;
  for (const std::string& shard : manifest->shards()) {
    if (names.Matches(shard)) wanted.insert(shard);
  }
  if (wanted.empty()) return nullptr;
  if (wanted.size() == manifest->shards().size() && manifest->all_in_shards()) return manifest;
  return std::make_shared<Manifest>(manifest->OnlyIn(wanted));
}

}  // namespace sureload
