#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "loader/log/log_file.h"
#include "loader/log/log_reader.h"
#include "loader/log/secrets.h"
#include "loader/log/wording.h"
#include "loader/pipeline/replay.h"
#include "python/bindings/convert.h"

namespace sureload::python {
namespace {

nb::tuple ReadLog(nb::handle log) {
  LogReader reader(ToText(log));
  nb::list lines;
  reader.Read([&](const LogEntry& entry, const LogEntry&) { lines.append(ToPython(entry.line)); });
  nb::list notes;
  for (const std::string& note : reader.TornFiles()) notes.append(ToPython(note));
  return nb::make_tuple(lines, notes);
}

// Looks among the runs that a loader with this state and these settings could have made.
std::optional<PastStep> FindOwnStep(nb::handle log, nb::handle run, const std::string& loader,
                                    const std::string& saved, nb::handle settings,
                                    std::int64_t epoch, std::int64_t step) {
  const State state = State::FromJson(saved);
  const LoaderOptions options = ToOptions(settings, {});
  const auto wanted = [&, name = ToText(run)](const LogEntry& start) {
    return (name.empty() || start.run == name) && start.loader == loader &&
           start.dataset == state.dataset && start.samples == state.samples &&
           start.seed == state.seed && start.shuffle == state.shuffle &&
           start.sampler == (state.sampler_world_size > 0) && start.rank == options.rank &&
           start.world_size == options.world_size && start.batch_size == options.batch_size;
  };
  return FindStep(ToText(log), wanted, epoch, step);
}

}  // namespace

void BindLog(nb::module_& module) {
  nb::class_<PastStep>(module, "PastStep")
      .def_prop_ro("run", [](const PastStep& past) { return ToPython(past.start.run); })
      .def_ro("began", &PastStep::began)
      .def_ro("order", &PastStep::order)
      .def_ro("reached", &PastStep::reached)
      .def_ro("stopped", &PastStep::stopped)
      .def_prop_ro("rejections", [](const PastStep& past) {
        nb::list rejections;
        for (const LogEntry& entry : past.faults) {
          if (entry.event != Name(Event::kRejected)) continue;
          rejections.append(nb::make_tuple(entry.position, entry.attempt, entry.id,
                                           ToPython(sureload::ToFinding(entry))));
        }
        return rejections;
      });
  module.def("without_secrets",
             [](nb::handle text) { return ToPython(TextWithoutSecrets(ToText(text))); });
  module.def("describe_loader", [](nb::handle role, nb::handle made_at) {
    return ToPython(DescribeLoader({.role = ToText(role), .made_at = ToText(made_at)}));
  });
  module.def("shown_field", [](nb::handle field, nb::handle names) {
    return ToPython(ShownField(ToText(field), ToTexts(names)));
  });
  module.def("append_record", [](nb::handle path, const std::string& event, std::int64_t epoch,
                                 const std::string& keys) {
    AppendRecord(ToText(path), event, epoch, nlohmann::ordered_json::parse(keys));
  });
  module.def("read_log", ReadLog);
  module.def("find_step", FindOwnStep);
}

}  // namespace sureload::python
