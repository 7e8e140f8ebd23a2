#pragma once

#include "loader/log/fingerprints.h"
#include "python/bindings/walk.h"

namespace sureload::python {

/// Of all numbers and text in a collated batch. It is the same in any process, however the arrays
/// lie in memory and in whatever order a dict has its keys.
Fingerprint FingerprintOfBatch(const SampleTypes& types, nb::handle batch);

}  // namespace sureload::python
