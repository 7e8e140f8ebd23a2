#pragma once

#include <memory>
#include <string>
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Keeps what is read from `storage` in the spec's cache. A read past the cache fetches the file
/// again and replaces the copy. `origin` tells stores apart whose paths could be the same.
std::shared_ptr<FileSystem> WithCache(std::shared_ptr<FileSystem> storage, const Spec& spec,
                                      std::string origin);

}  // namespace sureload
