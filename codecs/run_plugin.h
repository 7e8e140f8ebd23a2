#pragma once

#include <map>
#include <string>
#include <string_view>

#include "codecs/options.h"
#include "codecs/plugins/plugin.h"
#include "os/optional_library.h"

// Loads the libraries that few runs need, and calls the plugins among them.

namespace sureload {

struct LibraryName {
  /// As in cmake/optional_libraries.txt.
  std::string_view plugin;
  /// For messages, as in "GIF files need giflib".
  std::string_view need;
  std::string_view package;
};

/// Throws MissingLibrary.
SharedLibrary LoadLibrary(const LibraryName& name);
[[noreturn]] void BuiltWithout(const LibraryName& name);

struct PluginOutput {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::int64_t> facts;
};

Result<PluginOutput> RunPlugin(decltype(&SureloadRunPlugin) run, PluginJob job,
                               const Limits& limits);

/// `limits.decoded_bytes` bounds the sum of the arrays. Throws MissingLibrary. Thread-safe.
template <const LibraryName& kName>
Result<PluginOutput> RunPlugin(PluginJob job, const Limits& limits) {
  struct Plugin {
    SharedLibrary library = LoadLibrary(kName);
    SURELOAD_FUNCTION(SureloadRunPlugin);
  };
  return RunPlugin(OptionalLibrary<Plugin>().SureloadRunPlugin, std::move(job), limits);
}

}  // namespace sureload
