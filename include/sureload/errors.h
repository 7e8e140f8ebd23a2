#pragma once

#include <stdexcept>

#include "sureload/export.h"

namespace sureload {

/// Base of all that sureload throws. A bad sample is never thrown: it is a Fault.
class SURELOAD_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A spec, table, manifest, saved state or option is wrong.
class SURELOAD_API SpecError : public Error {
 public:
  using Error::Error;
};

/// The machine or the storage as a whole failed: no memory or descriptors, a vanished root, a log
/// that cannot be written.
class SURELOAD_API OutageError : public Error {
 public:
  using Error::Error;
};

/// The policy stopped the run: a `fail` action, a spent budget, or no substitute to be found.
class SURELOAD_API PolicyError : public Error {
 public:
  using Error::Error;
};

}  // namespace sureload
