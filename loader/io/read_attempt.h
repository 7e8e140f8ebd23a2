#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/io/reader.h"

namespace sureload {

/// One try at a file. A hung one outlives its FileRead, so it shares nothing with it. Members that
/// have a namesake there mean the same.
struct Reader::Attempt : ReadResult {
  std::string path;
  Cache cache = Cache::kUse;
  bool may_stream = false;
  bool hashed = false;
  bool may_remember = false;
  std::function<Array()> into;
  std::function<Take()> survey;
  std::function<std::unique_ptr<File>()> open;
  std::function<bool(FileBytes&)> gather;
  std::vector<ByteRange> parts;
  std::optional<BlockSums> blocks;
  std::optional<std::weak_ptr<const void>> wanted;

  std::string version;
  std::string bypass;
  std::optional<Fault> fault;
  /// Waiting before the next try may help.
  bool may_pass = false;
  bool blames_bytes = false;
  bool ranges_blank = true;
  /// What the file system got over by itself.
  std::string trouble;

  [[nodiscard]] bool dropped() const { return wanted && wanted->expired(); }
  /// Opens the file unless it is given, and reads it. Throws what would stop a run.
  void Run(const Options& options, std::unique_ptr<File> file = nullptr);
  /// Sets `fault` if what arrived differs from `expected` or from `blocks`.
  void Verify(const std::optional<ManifestEntry>& expected);
  /// Whether it gave what the read before did.
  [[nodiscard]] bool Repeats(const FileRead& file) const;
  /// Whether all that it read is zeros, as a mount under load may answer, and again a moment later.
  [[nodiscard]] bool blank() const;
  /// Leaves what it read in `file`.
  void Deliver(FileRead& file);

 private:
  void Read(const Options& options, File& file);
  void NoteError(const Options& options, const std::system_error& error);
  [[nodiscard]] std::string DescribeAbsence(const Options& options) const;
  bool ReadFully(File& file, std::uint64_t offset, std::span<std::byte> out);
  Probe::Fetch FetchFrom(File& file);
  Probe::Fetch VerifiedFetchFrom(File& file);
  void ReadWhole(File& file);
  void Stream(const Options& options, File& file);
  void KeepRanges(FileBytes asked);
  bool GatherRanges(File& file);
};

}  // namespace sureload
