// The watch on the files of a manifest that code other than a sample reads, such as a Dataset's
// __init__. Its state belongs to the process, since `sureload run` starts it before the Python
// package is imported. The GIL guards that state.

#include <algorithm>

#include "os/fork.h"
#include "os/libc_hooks.h"
#include "python/bindings/watch.h"

namespace sureload::python {
namespace {

struct Standing {
  std::shared_ptr<Watcher> watcher;
  // Since the findings were last taken.
  std::shared_ptr<SampleWatch> files;

  void StartAfresh() { files = std::make_shared<SampleWatch>(watcher, SampleWatch::Options()); }
};

// By the order of their start. The last one listens.
std::map<std::int64_t, Standing>& StandingWatches() {
  static auto& watches = *new PerProcess<std::map<std::int64_t, Standing>>;
  return watches.Get();
}

void ListenWithTheLatest() {
  const auto& watches = StandingWatches();
  ListenToTheRest(watches.empty() ? nullptr : watches.rbegin()->second.files);
}

std::int64_t StartStanding(nb::handle io, const ManifestLocator& manifest, nb::handle not_data,
                           const Policy& policy) {
  static std::int64_t started = 0;
  Watcher::Options options = WatcherOptions(io, &manifest, not_data, policy);
  options.only_verifies = true;
  Standing& standing = StandingWatches()[++started];
  standing.watcher = Watcher::Make(std::move(options));
  standing.watcher->maps().Arm();
  standing.StartAfresh();
  HookLibc();
  ListenWithTheLatest();
  return started;
}

void StopStanding(std::int64_t number) {
  const auto stopped = StandingWatches().extract(number);
  ListenWithTheLatest();
}

// Gives them with the counts of reads.
nb::tuple TakeStandingFindings() {
  ReadCounts reads;
  std::vector<Finding> findings;
  for (auto& [number, standing] : StandingWatches()) {
    const std::shared_ptr<SampleWatch> files = standing.files;
    standing.StartAfresh();
    ListenWithTheLatest();
    // From here on, the damage in those maps is the loader's to guard.
    MapGuard& maps = standing.watcher->maps();
    const std::optional<Finding> touch = maps.Disarm();
    maps.ForgetDamage();
    maps.Arm();
    if (touch && !standing.watcher->Keeps(Reason::kChecksum)) findings.push_back(*touch);
    SampleWatch::Outcome outcome = files->Finish(false);
    reads += outcome.reads;
    std::ranges::move(outcome.verdicts, std::back_inserter(findings));
    std::ranges::move(outcome.findings, std::back_inserter(findings));
  }
  return nb::make_tuple(ToPython(findings), ToPython(reads));
}

// Those that neither `watcher` nor a standing watch of its manifest has checked a file of.
nb::list UncheckedKinds(const PythonWatcher& watcher) {
  std::vector<std::string> kinds = watcher.watcher()->UncheckedKinds();
  for (const auto& [number, standing] : StandingWatches()) {
    if (kinds.empty() || standing.watcher->options().manifest->manifest_path() !=
                             watcher.watcher()->options().manifest->manifest_path())
      continue;
    const std::vector<std::string> others = standing.watcher->UncheckedKinds();
    std::erase_if(kinds, [&](const auto& kind) { return std::ranges::count(others, kind) == 0; });
  }
  return ToPython(kinds);
}

}  // namespace

void BindStandingWatch(nb::module_& module) {
  module.def("start_standing_watch", StartStanding);
  module.def("stop_standing_watch", StopStanding);
  module.def("take_standing_findings", TakeStandingFindings);
  module.def("unchecked_kinds", UncheckedKinds);
}

}  // namespace sureload::python
