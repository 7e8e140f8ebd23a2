#include <fmt/core.h>

#include <filesystem>

#include "tools/command/audit.h"
#include "tools/command/terminal.h"

namespace sureload {

int RunCheck(const AuditArguments& arguments) {
  Target target = ResolveTarget(arguments);
  const std::string manifest = target.spec.manifest;
  if (arguments.manifest.empty() && !manifest.empty() && !std::filesystem::exists(manifest)) {
    PrintNote(fmt::format(
        "{} does not exist yet, so no checksums are compared; `sureload index` writes it",
        manifest));
    target.spec.manifest.clear();
  }
  Dataset dataset(std::move(target.spec),
                  {.scan = true, .any_file = target.is_folder, .may_stream = true});
  return Audit(dataset, arguments, manifest, nullptr).status;
}

}  // namespace sureload
