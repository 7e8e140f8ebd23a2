#pragma once

#include <span>

#include "loader/checks/sample_extent.h"
#include "loader/log/fingerprints.h"
#include "sureload/batch.h"

namespace sureload {

/// With `whole`, every byte counts. That is for batches that a user's function had a hand in.
/// Others differ only if a file did, which shows in a sample's extremes or all over it. So for
/// those, which may come as fast as memory can be read, the extents and a few spots of each sample
/// are enough.
Fingerprint FingerprintOf(const Batch& batch, std::span<const SampleExtent> extents, bool whole);

}  // namespace sureload
