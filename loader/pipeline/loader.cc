#include "sureload/loader.h"

#include <fmt/core.h>

#include "loader/pipeline/admission.h"
#include "loader/pipeline/engine.h"
#include "sureload/errors.h"

namespace sureload {

Loader::Loader(Spec spec, LoaderOptions options) {
  auto dataset = std::make_shared<Dataset>(
      std::move(spec),
      DatasetOptions{.file_system = options.file_system, .s3_keys = options.s3_keys});
  Admit(*dataset);
  engine_ = std::make_unique<Engine>(std::move(dataset), std::move(options),
                                     Engine::Extras{.matched_by_position = true});
}

Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

Loader::Batches Loader::Epoch(std::int64_t epoch) {
  if (!engine_->ResumeAtEndOf(epoch)) engine_->Seek(epoch);
  return Batches(this);
}

std::optional<Batch> Loader::Next() {
  while (true) {
    Engine::Polled polled = engine_->Poll(std::chrono::hours(1));
    if (polled.batch || polled.epoch_ended) return std::move(polled.batch);
  }
}

State Loader::Save() const { return engine_->ledger().Save(); }
void Loader::Restore(const State& state) { engine_->Restore(state); }

std::int64_t Loader::steps() const { return engine_->steps(); }
std::int64_t Loader::samples() const { return engine_->dataset().index.size(); }

std::string Loader::SampleName(std::int64_t id) const {
  if (id < 0 || id >= samples())
    throw SpecError(fmt::format("there is no sample {} among {}", id, samples()));
  return engine_->dataset().index.Name(id);
}

std::map<std::string, std::vector<std::string>> Loader::classes() const {
  return ClassesOf(engine_->dataset());
}
Stats Loader::stats() const { return engine_->ledger().stats(); }

}  // namespace sureload
