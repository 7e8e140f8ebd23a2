#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "os/file_status.h"
#include "os/readers.h"
#include "sureload/errors.h"
#include "tools/command/audit.h"
#include "tools/command/manifest_parts.h"
#include "tools/command/outputs.h"
#include "tools/command/terminal.h"
#include "values/string_table.h"
#include "values/text.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

// Collects what passes found, and merges it with the manifest that was there.
class Indexer {
 public:
  // Returns false for a sample that was removed whole, if that is being accepted.
  bool Observe(const Dataset& dataset, const Sample& sample, bool update) {
    std::size_t removed = 0;
    for (const Sample::FileState& file : sample.files) {
      const FileRead& read = file.read;
      auto entry = dataset.manifest ? dataset.manifest->Find(read.path) : std::nullopt;
      if (!read.fault) {
        entry = ManifestEntry{read.size, read.hash, file.whole()};
      } else if (entry && update && read.fault->reason == Reason::kMissing) {
        entry = kRemoved;
        ++removed;
      } else if (entry) {
        refused_ |=
            read.fault->reason == Reason::kChecksum || read.fault->reason == Reason::kMissing;
      }
      if (!entry) continue;
      const auto place =
          dataset.storage.shards ? dataset.storage.shards->Find(read.path) : std::nullopt;
      if (place && (!read.fault || entry->shard.empty()) && place->size == entry->size)
        std::tie(entry->shard, entry->offset) = std::pair(place->shard, place->offset);
      Add(read.path, *entry);
    }
    const auto missing = [](const Sample::FileState& file) {
      return file.read.fault && file.read.fault->reason == Reason::kMissing;
    };
    return removed == 0 || !std::ranges::all_of(sample.files, missing);
  }

  void Add(std::string_view path, ManifestEntry entry) {
    entry.shard = *shards_.emplace(entry.shard).first;
    paths_.Add(path);
    entries_.push_back(entry);
  }

  // What was found, with the removals.
  [[nodiscard]] Manifest Part() const {
    Manifest part;
    for (const std::size_t i : Order()) part.Add(paths_[i], entries_[i]);
    return part;
  }

  // Entries that no pass met stay, since specs may share a manifest.
  Manifest Merge(const Manifest* old) {
    const std::vector<std::size_t> order = Order();
    Manifest merged;
    auto next = order.begin();
    const auto add_new = [&] {
      if (entries_[*next].size != kRemoved.size) merged.Add(paths_[*next], entries_[*next]);
      added_ += entries_[*next++].size != kRemoved.size ? 1 : 0;
    };
    const auto merge_old = [&](std::string_view path, const ManifestEntry& before) {
      while (next != order.end() && paths_[*next] < path) add_new();
      ManifestEntry entry =
          next != order.end() && paths_[*next] == path ? entries_[*next++] : before;
      const bool same = entry.hash == before.hash && entry.size == before.size;
      // Indexing the unpacked files must not lose where they lie in their shards.
      if (same && entry.shard.empty())
        std::tie(entry.shard, entry.offset) = std::pair(before.shard, before.offset);
      if (!same) ++(entry.size == kRemoved.size ? removed_ : changed_);
      if (entry.size != kRemoved.size) merged.Add(path, entry);
    };
    if (old != nullptr) old->ForEach(merge_old);
    while (next != order.end()) add_new();
    return merged;
  }

  [[nodiscard]] std::string Changes(bool update) const {
    std::string text = fmt::format("{} new", added_);
    if (update || changed_ + removed_ > 0)
      text += fmt::format(", {} changed, {} removed", changed_, removed_);
    return text + Advice();
  }

  [[nodiscard]] std::string Advice() const {
    return refused_ ? ". Files that have changed or gone keep their old entries; if that was "
                      "meant, run again with --update"
                    : "";
  }

 private:
  // By path, and each path once.
  [[nodiscard]] std::vector<std::size_t> Order() const {
    std::vector<std::size_t> order(paths_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(paths_[i], i); });
    order.erase(std::unique(order.begin(), order.end(),
                            [&](std::size_t a, std::size_t b) { return paths_[a] == paths_[b]; }),
                order.end());
    return order;
  }

  StringTable paths_;
  std::vector<ManifestEntry> entries_;
  std::set<std::string, std::less<>> shards_;
  bool refused_ = false;
  std::int64_t added_ = 0;
  std::int64_t changed_ = 0;
  std::int64_t removed_ = 0;
};

// A name has one entry, so taking over another spec's would leave that spec without the sample.
void RefuseOthersMembers(const Dataset& dataset) {
  if (!dataset.manifest || !dataset.storage.shards) return;
  const ShardNames names(dataset.spec);
  dataset.manifest->ForEach([&](std::string_view path, const ManifestEntry& entry) {
    const auto here =
        entry.shard.empty() ? std::nullopt : dataset.storage.shards->index().members->Find(path);
    if (!here || here->shard == entry.shard || names.Matches(std::string(entry.shard))) return;
    throw SpecError(
        fmt::format("{} has {} in {}, and this spec has it in {}; give each spec a manifest of its "
                    "own or, if the shards were packed anew, use --update",
                    dataset.spec.manifest, path, entry.shard, here->shard));
  });
}

// The files that go beside a manifest, or beside a part of one.
struct SideFiles {
  explicit SideFiles(const std::string& manifest)
      : seek(SeekPathOf(manifest)), blocks(BlockPathOf(manifest)) {}

  void Add(const FileRead& read) {
    seek.Add(read.hash, read.seek_table);
    if (!read.fault) blocks.AddFile(read.hash, read.block_sums);
  }

  // Takes what lies beside the manifest `other` for the files of `manifest`.
  void Adopt(const std::string& other, const Manifest& manifest) {
    seek.Adopt(SeekFile(SeekPathOf(other)), manifest);
    blocks.Adopt(BlockFile(BlockPathOf(other)), manifest);
  }

  SeekFileWriter seek;
  BlockFileWriter blocks;
};

// Those who can read every `stride`th of the manifest's files. It goes to `path`.
Readers ReadersOfData(const Manifest& manifest, const Spec& spec, const std::string& path,
                      std::size_t stride = 1) {
  if (IsRemote(spec.root))
    return {.everyone = spec.root.starts_with("http") && spec.io.token_variable.empty()};
  DataReaders data(spec.root, path);
  for (const std::string& shard : manifest.shards()) data.Add(shard);
  std::size_t count = 0;
  manifest.ForEach([&](std::string_view name, const ManifestEntry& entry) {
    if (entry.shard.empty() && count++ % stride == 0) data.Add(std::string(name));
  });
  return data.readers();
}

// Tables that the pass did not make are taken from those of the `parts`, and from the old ones.
void Publish(Indexer& indexer, SideFiles& tables, const Manifest* old, const std::string& path,
             const Spec& spec, const AuditArguments& arguments,
             const std::vector<std::string>& parts = {}) {
  Manifest manifest = indexer.Merge(old);
  manifest.set_root(IsRemote(spec.root)
                        ? spec.root
                        : fs::relative(spec.root, fs::absolute(path).parent_path()).string());
  // Each part's mode speaks for its files, and one machine would take long to look at them all.
  constexpr std::size_t kMostLookedAt = 10'000;
  Readers readers =
      ReadersOfData(manifest, spec, path, parts.empty() ? 1 : manifest.size() / kMostLookedAt + 1);
  for (const std::string& part : parts) readers.Narrow(ReadersOf(part));
  manifest.Write(path, readers);
  readers.Narrow(ReadersOf(path));
  Report(arguments, fmt::format("Wrote {} with {}: {}.", path,
                                Count(static_cast<std::int64_t>(manifest.size()), "file"),
                                indexer.Changes(arguments.update)));
  for (const std::string& part : parts) tables.Adopt(part, Manifest::Read(part));
  tables.Adopt(path, manifest);
  if (const std::uint64_t size = tables.blocks.Commit(manifest, readers); size > 0) {
    Report(arguments, fmt::format("Wrote {} ({}), with which parts of large files are verified.",
                                  BlockPathOf(path), ByteCount(size)));
  }
  if (const std::uint64_t size = tables.seek.Commit(manifest, readers); size > 0) {
    Report(arguments, fmt::format("Wrote {} ({}), with which JPEGs decode faster.",
                                  SeekPathOf(path), ByteCount(size)));
  }
}

int MergeParts(const Spec& spec, const std::string& path, const AuditArguments& arguments) {
  const std::vector<std::string> parts = FindParts(path);
  Indexer indexer;
  for (const std::string& part : parts)
    Manifest::Read(part).ForEach(
        [&](std::string_view name, const ManifestEntry& entry) { indexer.Add(name, entry); });
  const auto old = fs::exists(path) ? std::optional(Manifest::Read(path)) : std::nullopt;
  SideFiles tables(path);
  Publish(indexer, tables, old ? &*old : nullptr, path, spec, arguments, parts);
  for (const std::string& part : parts) {
    fs::remove(part);
    fs::remove(SeekPathOf(part));
    fs::remove(BlockPathOf(part));
  }
  return kExitFine;
}

}  // namespace

int RunIndex(const AuditArguments& arguments) {
  Target target = ResolveTarget(arguments);
  const std::string path = target.spec.manifest;
  if (path.empty()) {
    throw SpecError(fmt::format("{}: say where the manifest goes, with --manifest FILE{}",
                                arguments.target,
                                target.is_folder ? "" : " or `manifest:` in the spec"));
  }
  // Better now than after hours of reading.
  if (!IsWritable(fs::absolute(path).parent_path())) {
    throw OutageError(fmt::format("{}: cannot write the manifest: {}", path,
                                  std::generic_category().message(errno)));
  }
  // Beside a manifest, files of these names are its own, however damaged.
  if (!fs::exists(path)) {
    RefuseToOverwrite(BlockPathOf(path), Output::kBlocks);
    RefuseToOverwrite(SeekPathOf(path), Output::kSeekTables);
  }
  if (arguments.merge) return MergeParts(target.spec, path, arguments);
  if (!fs::exists(path)) target.spec.manifest.clear();
  // The manifest is the listing for every part, and for every window.
  target.spec.split.reset();
  Dataset dataset(std::move(target.spec), {.scan = true,
                                           .ignore_checksums = arguments.update,
                                           .any_file = target.is_folder,
                                           .keep_ends = true,
                                           .make_seek_tables = !arguments.no_seek,
                                           .make_block_sums = true});
  if (!arguments.update) RefuseOthersMembers(dataset);
  const auto [part, count] = ParseShard(arguments.shard);
  const std::string part_path = PartPath(path, part, count, dataset.index.Fingerprint());
  Indexer indexer;
  SideFiles tables(arguments.shard.empty() ? path : part_path);
  const AuditResult result = Audit(dataset, arguments, path, [&](const Sample& sample) {
    for (const Sample::FileState& file : sample.files) tables.Add(file.read);
    return indexer.Observe(dataset, sample, arguments.update);
  });
  if (result.interrupted) {
    PrintNote(fmt::format("{} was not written", path));
  } else if (arguments.shard.empty()) {
    Publish(indexer, tables, dataset.manifest.get(), path, dataset.spec, arguments);
  } else {
    const Manifest found = indexer.Part();
    const Readers readers = ReadersOfData(found, dataset.spec, part_path);
    tables.seek.Commit(found, readers);
    tables.blocks.Commit(found, readers);
    found.Write(part_path, readers);
    Report(arguments, fmt::format("Wrote {}; `sureload index --merge` joins the parts{}.",
                                  part_path, indexer.Advice()));
  }
  return result.status;
}

}  // namespace sureload
