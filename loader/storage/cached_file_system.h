#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Keeps what is read from `storage` in the spec's cache, under the key that `key_of` gives for its
/// path. A read past the cache fetches the file again and replaces the copy.
std::shared_ptr<FileSystem> WithCache(std::shared_ptr<FileSystem> storage, const Spec& spec,
                                      std::function<std::string(const std::string&)> key_of);

}  // namespace sureload
