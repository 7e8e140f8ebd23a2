#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "loader/values/string_table.h"
#include "loader/values/text.h"
#include "sureload/errors.h"
#include "tools/audit.h"
#include "tools/terminal.h"

namespace sureload {
namespace {

// Collects what a pass found, and merges it with the manifest that was there.
class Indexer {
 public:
  Indexer(const std::optional<Manifest>& old, bool update) : old_(old), update_(update) {}

  // Returns false for a sample that was removed whole, if that is being accepted.
  bool Observe(const Sample& sample) {
    std::size_t removed = 0;
    for (const Sample::FileState& file : sample.files) {
      const FileRead& read = file.read;
      const bool known = old_ && old_->Find(read.path);
      if (!read.fault) {
        Add(read.path, ManifestEntry{read.size, read.hash, file.decoded && !file.undecodable});
      } else if (known && update_ && read.fault->reason == Reason::kMissing) {
        Add(read.path, std::nullopt);
        ++removed;
      } else if (known && (read.fault->reason == Reason::kChecksum ||
                           read.fault->reason == Reason::kMissing)) {
        refused_ = true;
      }
    }
    const auto missing = [](const Sample::FileState& file) {
      return file.read.fault && file.read.fault->reason == Reason::kMissing;
    };
    return removed == 0 || !std::ranges::all_of(sample.files, missing);
  }

  // Entries that this pass did not meet stay, since specs may share a manifest.
  Manifest Merge() {
    std::vector<std::size_t> order(paths_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(paths_[i], i); });
    const auto repeats = std::ranges::unique(order, {}, [&](std::size_t i) { return paths_[i]; });
    order.erase(repeats.begin(), repeats.end());

    Manifest merged;
    auto next = order.begin();
    const auto add_new = [&] {
      if (const auto& entry = entries_[*next]) merged.Add(paths_[*next], *entry);
      added_ += entries_[*next++] ? 1 : 0;
    };
    const auto merge_old = [&](std::string_view path, const ManifestEntry& old) {
      while (next != order.end() && paths_[*next] < path) add_new();
      std::optional<ManifestEntry> entry = old;
      if (next != order.end() && paths_[*next] == path) entry = entries_[*next++];
      removed_ += entry ? 0 : 1;
      changed_ += entry && (entry->hash != old.hash || entry->size != old.size) ? 1 : 0;
      if (entry) merged.Add(path, *entry);
    };
    if (old_) old_->ForEach(merge_old);
    while (next != order.end()) add_new();
    return merged;
  }

  [[nodiscard]] std::string Changes() const {
    std::string text = fmt::format("{} new", added_);
    if (update_) text += fmt::format(", {} changed, {} removed", changed_, removed_);
    if (refused_)
      text +=
          ". Files that have changed or gone keep their old entries; if that was meant, run again "
          "with --update";
    return text;
  }

 private:
  void Add(std::string_view path, std::optional<ManifestEntry> entry) {
    paths_.Add(path);
    entries_.push_back(entry);
  }

  const std::optional<Manifest>& old_;
  bool update_;
  StringTable paths_;
  // Unset for a file that is gone.
  std::vector<std::optional<ManifestEntry>> entries_;
  bool refused_ = false;
  std::int64_t added_ = 0;
  std::int64_t changed_ = 0;
  std::int64_t removed_ = 0;
};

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
  if (access(std::filesystem::absolute(path).parent_path().c_str(), W_OK) != 0) {
    throw OutageError(fmt::format("{}: cannot write the manifest: {}", path,
                                  std::generic_category().message(errno)));
  }
  if (!std::filesystem::exists(path)) target.spec.manifest.clear();
  Dataset dataset(
      std::move(target.spec),
      {.scan = true, .ignore_checksums = arguments.update, .any_file = target.is_folder});
  Indexer indexer(dataset.manifest, arguments.update);
  const AuditResult result = Audit(dataset, arguments, path,
                                   [&](const Sample& sample) { return indexer.Observe(sample); });
  if (result.interrupted) {
    PrintNote(fmt::format("{} was not written", path));
    return result.status;
  }
  Manifest manifest = indexer.Merge();
  manifest.set_root(
      std::filesystem::relative(dataset.spec.root, std::filesystem::absolute(path).parent_path()));
  manifest.Write(path);
  Report(arguments,
         fmt::format("Wrote {} with {}: {}.", path,
                     Count(static_cast<std::int64_t>(manifest.size()), "file"), indexer.Changes()));
  return result.status;
}

}  // namespace sureload
