#include "loader/storage/storage.h"

#include <fmt/format.h>

#include <string>
#include <system_error>
#include <utility>

#include "loader/io/deadline.h"
#include "loader/io/extension_case.h"
#include "loader/io/retry.h"
#include "loader/spec/validate.h"
#include "loader/storage/cached_file_system.h"
#include "loader/storage/s3_file_system.h"
#include "os/file_status.h"
#include "values/text.h"

namespace sureload {
namespace {

void RequireRoot(const Spec& spec, const std::shared_ptr<FileSystem>& file_system) {
  try {
    WithDeadline(spec.io, "opening " + spec.root,
                 [file_system, root = spec.root] { return file_system->HasEntries(root); });
  } catch (const std::system_error& error) {
    // A passing error is left to the reads, which retry.
    if (!MayPass(error.code().value()))
      FailAt(spec.origin, "root",
             fmt::format("cannot open the folder {}: {}", spec.root, error.what()));
  }
}

bool AnyIsNewer(const Spec& spec, const Manifest& placed) {
  const auto indexed = StatusOf(spec.manifest);
  return indexed && std::ranges::any_of(placed.shards(), [&](const std::string& shard) {
           const auto status = StatusOf(JoinPath(spec.root, shard));
           return status && Since1970(status->st_mtim) > Since1970(indexed->st_mtim);
         });
}

AwsSource AwsSourceFor(const std::function<S3Keys(bool refused)>& keys) {
  if (!keys) return NewAwsSource();
  return [keys, plain = NewPlainAwsSource()](const AwsQuestion& question) {
    AwsSettings settings = plain(question);
    const S3Keys given = keys(question.refused);
    settings.key = given.access_key;
    settings.secret = given.secret_key;
    settings.token = given.session_token;
    return settings;
  };
}

}  // namespace

Storage::Storage(const Spec& spec, const Options& options)
    : file_system(options.file_system), listed(options.manifest) {
  std::string origin;
  if (!file_system && spec.root.starts_with("s3://")) {
    const auto store = std::make_shared<S3FileSystem>(spec, AwsSourceFor(options.s3_keys));
    origin = store->endpoint();
    file_system = remote_ = store;
  } else if (!file_system &&
             (spec.root.starts_with("http://") || spec.root.starts_with("https://"))) {
    file_system = remote_ = std::make_shared<HttpFileSystem>(spec);
    can_list = false;
  } else if (!file_system) {
    if (IsRemote(spec.root))
      FailAt(spec.origin, "root",
             "a remote root starts with http://, https:// or s3://; mount any other kind");
    file_system = LocalFileSystem();
  }
  RequireRoot(spec, file_system);
  if (!spec.shards.empty()) {
    OpenShards(spec, options);
  } else if (options.from_table) {
    file_system = WithEitherExtensionCase(file_system);
  }
  if (spec.cache.path.empty() || spec.cache.store != CacheStore::kFiles || options.audit) return;
  const auto cached = std::make_shared<CachedFileSystem>(
      file_system, spec, [origin, members = shards](const std::string& path) {
        return fmt::format("{}\n{}\n{}", origin, path, members ? members->Identity(path) : "");
      });
  copies = cached;
  file_system = cached;
}

void Storage::Expect(
    const Spec& spec, std::int64_t samples,
    const std::function<std::vector<std::string>(std::int64_t id)>& files_of) const {
  constexpr std::int64_t kSamplesAsked = 8;
  constexpr std::size_t kMostFiles = 32;
  if (!remote_) return;
  std::set<std::string> paths;
  for (std::int64_t i = 0; i < kSamplesAsked && paths.size() < kMostFiles; ++i) {
    for (const std::string& file : files_of(i * (samples - 1) / (kSamplesAsked - 1))) {
      const auto member = shards ? shards->Find(file) : std::nullopt;
      if ((member || !shards) && !file.starts_with('/'))
        paths.insert(JoinPath(spec.root, member ? std::string(member->shard) : file));
    }
  }
  remote_->Expect({paths.begin(), paths.end()});
}

void Storage::OpenShards(const Spec& spec, const Options& options) {
  const ShardNames names(spec);
  // Members can be listed even where the shards themselves cannot.
  const bool lists = std::exchange(can_list, true);
  auto placed = MembersIn(options.manifest, names);
  // A manifest of the same files unpacked has no offsets, but lists and verifies them all the same.
  if (listed && !listed->shards().empty()) listed = placed;
  if (options.audit) placed.reset();
  std::optional<ShardIndex> scanned;
  if (placed && (spec.listing != ListingRule::kManifest || options.from_table)) {
    const std::set<std::string_view> known(placed->shards().begin(), placed->shards().end());
    std::vector<std::string> unknown = lists ? names.Find(file_system) : names.plain();
    std::erase_if(unknown, [&](const std::string& shard) { return known.contains(shard); });
    if (!unknown.empty()) {
      notes.push_back(fmt::format(
          "{} lacks {}, such as {}, so every shard's headers are read; run `sureload index`",
          spec.manifest, Count(std::ssize(unknown), "shard"), unknown[0]));
      placed.reset();
    } else if (!options.file_system && !remote_ && AnyIsNewer(spec, *placed)) {
      // Members may have been added to it. If none was, the manifest knows more than a scan does.
      scanned = ScanShards(spec, names, file_system, options.may_stream);
      if (HasNewMembers(spec, *scanned, *placed)) placed.reset();
    }
  }
  if (!placed && !scanned) scanned = ScanShards(spec, names, file_system, options.may_stream);
  indexed_shards = placed != nullptr;
  const auto members = std::make_shared<ShardFileSystem>(
      file_system, spec.root, placed ? ShardIndex{placed} : std::move(*scanned),
      remote_ && remote_->may_be_mirrored());
  file_system = members;
  shards = members;
}

}  // namespace sureload
