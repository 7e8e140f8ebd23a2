#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sureload/file_system.h"

namespace sureload {

// Tables that were made where names ignore case say "a.jpg" for "a.JPG".

/// `path` with its extension in lower case and in upper case, as far as those differ from it.
std::vector<std::string> OtherSpellings(const std::string& path);

/// Opens another spelling of a file that is absent.
std::shared_ptr<FileSystem> WithEitherExtensionCase(std::shared_ptr<FileSystem> storage);

}  // namespace sureload
