#include "loader/io/snapshot.h"

#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "os/file_status.h"
#include "values/code_version.h"
#include "values/hash.h"

namespace sureload {

Snapshot::Snapshot(std::shared_ptr<const SharedBlock> block) : block_(std::move(block)) {
  std::uint64_t size = 0;
  TakeBytes(&size, sizeof size);
  next_array_ = SharedBlock::Padded(size);
}

void Snapshot::TakeBytes(void* bytes, std::size_t size) {
  if (!reading()) return void(small_.append(static_cast<const char*>(bytes), size));
  assert(next_small_ + size <= block_->bytes().size());
  std::memcpy(bytes, block_->bytes().data() + next_small_, size);
  next_small_ += size;
}

const void* Snapshot::TakeArray(void* own, std::size_t size) {
  if (!reading()) return arrays_.emplace_back(static_cast<std::byte*>(own), size).data();
  assert(next_array_ + size <= block_->bytes().size());
  return block_->bytes().data() +
         std::exchange(next_array_, next_array_ + SharedBlock::Padded(size));
}

std::shared_ptr<const SharedBlock> Snapshot::Publish(const std::string& name) {
  const std::uint64_t size = small_.size();
  std::memcpy(small_.data(), &size, sizeof size);
  arrays_.insert(arrays_.begin(), std::as_writable_bytes(std::span(small_)));
  return SharedBlock::Publish(name, arrays_);
}

std::string IdentityOfFile(const std::string& path) {
  const auto status = StatusOf(path);
  if (!status || !S_ISREG(status->st_mode)) return "";
  return fmt::format("{} {} {} {}", status->st_dev, status->st_ino, VersionOf(*status),
                     Since1970(status->st_ctim).count());
}

bool IsWorthSharing(const std::string& path) {
  const auto status = StatusOf(path);
  return status && S_ISREG(status->st_mode) && status->st_size >= 1 << 20;
}

void BuildOnce(const std::string& key, const std::function<void()>& build,
               const std::function<void(Snapshot&)>& transfer,
               const std::function<void()>& waiting) {
  constexpr std::chrono::milliseconds kPause(20);
  constexpr int kPausesBetweenLooks = 100;
  // A builder that has been stopped must not hold up the others for ever.
  constexpr int kMostPauses = std::chrono::minutes(10) / kPause;
  const std::string whole = CodeVersion() + key;
  const std::string name = Hex(Hash(whole)) + Hex(Hash(whole + '\n'));
  std::shared_ptr<const SharedBlock> block = SharedBlock::Find(name);
  for (int pauses = 1; !block; ++pauses) {
    const Descriptor claim = SharedBlock::Claim(name);
    const bool wait = !claim.valid() && errno == EADDRINUSE && pauses < kMostPauses;
    // A child that was forked during the build may still hold the claim.
    if (!wait || pauses % kPausesBetweenLooks == 0) block = SharedBlock::Find(name);
    if (block) break;
    if (wait) {
      waiting();
      std::this_thread::sleep_for(kPause);
      continue;
    }
    build();
    Snapshot writer(nullptr);
    transfer(writer);
    block = writer.Publish(name);
    if (!block) return;
  }
  Snapshot reader(block);
  transfer(reader);
}

}  // namespace sureload
