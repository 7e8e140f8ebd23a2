#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "sureload/export.h"
#include "sureload/fault.h"

namespace sureload {

/// A place in a run. Equal on all ranks after the same step, and valid for any world size.
struct SURELOAD_API State {
  std::string run;
  /// A fingerprint of the samples' names, and their number.
  std::string dataset;
  std::int64_t samples = 0;
  std::uint64_t seed = 0;
  bool shuffle = false;
  std::int64_t epoch = 0;
  /// Positions of the epoch that all ranks together have consumed.
  std::int64_t position = 0;
  /// The world size if a sampler gave the order, which ties the state to it; otherwise 0.
  int sampler_world_size = 0;

  [[nodiscard]] std::string ToJson() const;
  /// Throws SpecError if the text is damaged, or comes from a later version of the format.
  static State FromJson(std::string_view text);
};

/// Totals for this rank. Prefetched samples count only once their batch is delivered.
struct Stats {
  std::int64_t delivered = 0;
  std::int64_t rejected = 0;
  std::int64_t recovered = 0;
  std::int64_t repaired = 0;
  std::int64_t kept = 0;
  /// Samples of a Python Dataset that failed by chance, and passed on a second try.
  std::int64_t retried = 0;
  std::map<Reason, std::int64_t> reasons;

  /// Reads that matched the manifest.
  std::int64_t verified = 0;
  /// Files that were read with no checksum to compare.
  std::int64_t unverified = 0;
  /// Those of the unverified reads that a codec found whole.
  std::int64_t examined = 0;
  /// Files that the decoded cache had for a field, and that it lacked.
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;

  /// Seconds that the consumer waited while the next batch was being read, or decoded; and seconds
  /// that the loader waited for the consumer to come back for one.
  double storage_wait = 0;
  double decode_wait = 0;
  double consumer_wait = 0;

  /// Files that matched the manifest before their use, and whose reads were not verified as they
  /// happened: mapped ones, and large ones with no block checksums.
  std::int64_t verified_once = 0;
};

}  // namespace sureload
