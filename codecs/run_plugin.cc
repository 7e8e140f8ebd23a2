#include "codecs/run_plugin.h"

#include <fmt/core.h>

#include "codecs/probe.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {

void BuiltWithout(const LibraryName& name) {
  throw MissingLibrary(name.need, name.package,
                       "this sureload was built without it, so build it again afterwards");
}

SharedLibrary LoadLibrary(const LibraryName& name) {
  if (ListsWord(SURELOAD_ABSENT_LIBRARIES, name.plugin)) BuiltWithout(name);
  return {{fmt::format("libsureload_{}.so", name.plugin)}, name.need, name.package};
}

Result<PluginOutput> RunPlugin(decltype(&SureloadRunPlugin) run, PluginJob job,
                               const Limits& limits) {
  PluginOutput output;
  std::uint64_t total = 0;
  job.allocate = [&](const std::string& name, DType dtype, const Shape& shape) -> std::byte* {
    total = SaturatedSum(total, ByteSize(dtype, shape).value_or(~std::uint64_t{0}));
    job.fault = CheckDecodedSize(DType::kBytes, {static_cast<std::int64_t>(total)}, limits);
    return job.fault ? nullptr : (output.arrays[name] = Array(dtype, shape)).bytes().data();
  };
  run(job);
  if (job.fault) return *job.fault;
  output.facts = std::move(job.facts);
  return output;
}

}  // namespace sureload
