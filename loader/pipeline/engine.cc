#include "loader/pipeline/engine.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/pipeline/sample_stream.h"
#include "loader/spec/describe.h"
#include "loader/spec/validate.h"
#include "os/buffer_pool.h"
#include "os/fork.h"
#include "sureload/errors.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

using Clock = std::chrono::steady_clock;

double Seconds(std::chrono::nanoseconds duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

void Validate(const LoaderOptions& options) {
  if (options.batch_size < 1)
    throw SpecError(fmt::format("batch_size must be 1 or more, not {}", options.batch_size));
  if (options.threads < 0 || options.threads > 4096)
    throw SpecError(fmt::format("threads must be from 0 to 4096, not {}", options.threads));
  if (options.world_size < 1)
    throw SpecError(fmt::format("world_size must be 1 or more, not {}", options.world_size));
  if (options.rank < 0 || options.rank >= options.world_size) {
    throw SpecError(fmt::format("rank must be from 0 to {} in a world of size {}, not {}",
                                options.world_size - 1, options.world_size, options.rank));
  }
}

std::map<std::string, std::vector<std::string>> ClassesOf(const Dataset& dataset) {
  std::map<std::string, std::vector<std::string>> classes;
  for (std::size_t i = 0; i < dataset.spec.fields.size(); ++i) {
    if (!dataset.spec.fields[i].class_of.empty())
      classes[dataset.spec.fields[i].name] = dataset.index.source(i).classes();
  }
  return classes;
}

std::string DigestOf(std::span<const std::int64_t> order) {
  return Hex(Hash(std::as_bytes(order)));
}

std::string LabelOf(const Spec& spec) {
  const std::string label =
      std::filesystem::path(spec.origin.file.empty() ? spec.root : spec.origin.file).stem();
  return label.empty() || label.starts_with('.') ? "run" : label;
}

Engine::Engine(std::shared_ptr<Dataset> dataset, LoaderOptions options, Extras extras)
    : dataset_(std::move(dataset)),
      options_(std::move(options)),
      extras_(std::move(extras)),
      ledger_({options_,
               dataset_->spec.policy.budget,
               LabelOf(dataset_->spec),
               extras_.launch,
               dataset_->index.Fingerprint(),
               dataset_->index.size(),
               [this](std::int64_t id) { return dataset_->index.Name(id); },
               [this](std::int64_t id) { return dataset_->index.ClassesOf(id); },
               {},
               dataset_->spec.manifest,
               Syntax::kSpec,
               // Weights draw with replacement, and so pass some samples over.
               std::int64_t{options_.world_size} * (dataset_->index.odds() ? 2 : 1),
               std::bind_front(&Engine::FindsSoundSample, this)}) {
  Validate(options_);
  ChooseDefaultAction(!options_.shuffle && !dataset_->index.odds());
  if (options_.rank != 0) return;
  for (const std::string& note : dataset_->Notes()) ledger_.Say(Severity::kInfo, note);
  for (const std::string& warning : dataset_->Warnings()) ledger_.Say(Severity::kWarning, warning);
}

void Engine::ChooseDefaultAction(bool in_order) {
  const Policy& given = dataset_->spec.policy;
  const bool stops = in_order && extras_.matched_by_position && !given.on_bad;
  const Action action = stops ? Action::kFail : OnBad(given);
  if (action != OnBad(dataset_->policy)) {
    // Samples that are still being loaded read the policy.
    learner_.reset();
    loader_.reset();
    dataset_->policy.on_bad = action;
  }
  ledger_.OfferAtFail(
      stops ? "This loader goes in order, so it stops at a bad sample: its outputs would no longer "
              "match the dataset by position. To go on, choose policy=\"skip\" and match them by "
              "their ids, or policy=\"replace\"; in a spec, `policy: skip` or `policy: replace`."
            : "");
}

Engine::~Engine() {
  if (forked()) {
    // The threads are not in this process, and their locks may be held for ever.
    std::ignore = std::tuple(prefetcher_.release(), learner_.release(), loader_.release());
    return;
  }
  try {
    Stop();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sureload: %s\n", error.what());
  }
}

bool Engine::forked() const { return owner_ != 0 && owner_ != ProcessId(); }

void Engine::RequireOwnProcess() const {
  if (forked())
    throw Error(
        "this loader was started before a fork, and its threads did not come along; make a new one "
        "in this process");
}

void Engine::Stop() {
  if (forked()) return;
  prefetcher_.reset();
  learner_.reset();
  if (loader_) {
    loader_.reset();
    TrimBufferPool();
  }
  owner_ = 0;
  delivered_at_.reset();
  ledger_.Flush();
}

PlanOptions Engine::PlanFor() const {
  return {options_.batch_size, options_.shuffle,    ledger_.state().seed,  options_.drop_last,
          options_.rank,       options_.world_size, dataset_->index.odds()};
}

void Engine::Rewind() {
  prefetcher_.reset();
  epoch_ended_ = false;
  failure_ = nullptr;
}

void Engine::Seek(std::int64_t epoch, bool restart) {
  RequireOwnProcess();
  if (epoch < 0) throw SpecError(fmt::format("the epoch must be 0 or more, not {}", epoch));
  epoch_ended_ = false;
  const bool moves = epoch != ledger_.state().epoch || (restart && ledger_.state().position > 0);
  if (moves || failure_) Rewind();
  if (moves) ledger_.MoveTo(epoch);
}

void Engine::RequireIds(const Order& order) const {
  for (const std::int64_t id : order ? std::span(*order) : std::span<const std::int64_t>()) {
    if (id < 0 || id >= dataset_->index.size()) {
      throw SpecError(fmt::format("the sampler gave the index {}, but the dataset has {}", id,
                                  Count(dataset_->index.size(), "sample")));
    }
  }
}

void Engine::SetOrder(Order order, bool fixed) {
  RequireOwnProcess();
  RequireIds(order);
  Rewind();
  ledger_.UseSampler();
  ChooseDefaultAction(fixed);
  ledger_.NoteOrder(DigestOf(*order));
  order_ = std::move(order);
}

void Engine::Restore(const State& state) {
  RequireOwnProcess();
  ledger_.Restore(state);
  Rewind();
  just_restored_ = true;
}

bool Engine::ResumeAtEndOf(std::int64_t epoch) {
  const State& state = ledger_.state();
  epoch_ended_ = std::exchange(just_restored_, false) && state.position == 0 && epoch >= 0 &&
                 state.epoch - 1 == epoch;
  return epoch_ended_;
}

std::string Engine::Settings() const {
  nlohmann::ordered_json settings = {{"loader", "native"},
                                     {"threads", loader_ ? loader_->threads() : 0},
                                     {"spec", Describe(dataset_->spec)},
                                     {"classes", ClassesOf(*dataset_)}};
  settings["spec"]["policy"] = Describe(dataset_->policy);
  for (std::size_t i = 0; i < dataset_->spec.fields.size(); ++i) {
    if (const auto& layout = dataset_->schema.layout(i))
      settings["layouts"][dataset_->spec.fields[i].name] = layout->ToString();
  }
  if (dataset_->own_rows) settings["rows_from_python"] = true;
  if (dataset_->map) settings["map"] = true;
  const auto custom = [](const Field& field) { return field.codec || !field.check.custom.empty(); };
  if (dataset_->own_file_system || std::ranges::any_of(dataset_->spec.fields, custom))
    settings["custom_code"] = true;
  // The exclude list is the file most likely to have changed when a step is rebuilt.
  constexpr std::size_t kMostLoggedExclusions = 100'000;
  if (const auto& excluded = dataset_->index.excluded();
      !dataset_->spec.exclude.empty() && excluded.size() <= kMostLoggedExclusions)
    settings["excluded"] = excluded;
  return JsonLine(settings);
}

bool Engine::FindsSoundSample(const SampleClass& of, const SampleIds& rejected) {
  const SampleIndex& index = dataset_->index;
  SampleStream stream(*dataset_, *loader_, SampleStream::Keep::kVerdicts);
  for (std::int64_t id = index.NextIn(of, 0); id < index.size(); id = index.NextIn(of, id + 1)) {
    if (rejected.contains(id)) continue;
    stream.Push({0, id}, VoterKey(id));
    std::optional<Sample> sample;
    while (!sample) sample = stream.Pop(std::chrono::hours(1));
    ledger_.Note(RecoveriesOf(sample->outcome));
    if (sample->passed()) return true;
  }
  return false;
}

void Engine::LogStop() {
  const auto log = [&](std::string_view type, const std::exception& error) {
    ledger_.NoteStop(type, error.what());
  };
  try {
    try {
      ledger_.Start([this] { return Settings(); });
    } catch (const OutageError&) {
      // NoteStop meets this again, and says so.
      std::rethrow_exception(failure_);
    }
    std::rethrow_exception(failure_);
  } catch (const MapStopped&) {
    // Only the function's caller knows what it raised.
    return;
  } catch (const PolicyError& error) {
    log("PolicyError", error);
  } catch (const OutageError& error) {
    log("OutageError", error);
  } catch (const SpecError& error) {
    log("SpecError", error);
  } catch (const std::exception& error) {
    log("Error", error);
  }
}

bool Engine::Learn(std::chrono::nanoseconds timeout) {
  if (!learner_) learner_ = std::make_unique<Learner>(*dataset_, *loader_, options_.batch_size > 1);
  if (!learner_->Advance(timeout)) return false;
  const std::unique_ptr<Learner> learner = std::move(learner_);
  learner->RequireNoDoubt();
  ledger_.Start([this] { return Settings(); });
  const std::vector<Finding> damage = dataset_->ShardFindings();
  if (options_.rank == 0) ledger_.Note({{0, Candidate::kNoSample}, damage});
  StopAtFail(damage);
  learnt_ = true;
  if (!learner->report().empty() && options_.rank == 0)
    ledger_.Say(Severity::kInfo, learner->report());
  for (const Try& recovered : learner->recoveries()) ledger_.Note(recovered);
  return true;
}

std::unique_ptr<Replay> Engine::StartReplay(std::int64_t epoch, std::int64_t step,
                                            const PastStep* past, Order order) {
  RequireOwnProcess();
  RequireIds(order);
  const std::int64_t global = std::int64_t{options_.batch_size} * options_.world_size;
  const Plan plan(PlanFor(), dataset_->index.size(), epoch,
                  past != nullptr ? past->position : step * global, std::move(order));
  if (plan.steps() == 0) throw SpecError(fmt::format("epoch {} has no step {}", epoch, step));
  // What a running loader has learnt must not change under its threads.
  if (learner_) throw Error("a step cannot be replayed while the loader is starting");
  return std::make_unique<Replay>(
      *dataset_, plan, past,
      Replay::Options{options_.threads, !learnt_, options_.batch_size > 1, options_.world_size > 1,
                      ledger_.DeliveredAt(epoch, step, past)});
}

Engine::Polled Engine::Advance(std::chrono::nanoseconds timeout) {
  if (!learnt_ && !Learn(timeout)) return {};
  ledger_.Start([this] { return Settings(); });
  const State& state = ledger_.state();
  if (Plan(PlanFor(), state.samples, state.epoch, state.position, order_).steps() == 0) {
    if (state.position == 0) {
      ledger_.Say(Severity::kWarning,
                  fmt::format("epoch {} has no steps: {}", state.epoch,
                              options_.drop_last ? "drop_last drops its only batch"
                                                 : "the sampler is empty"));
    }
    prefetcher_.reset();
    ledger_.MoveTo(state.epoch + 1, true);
    return {.epoch_ended = true};
  }
  if (!prefetcher_) {
    prefetcher_ = std::make_unique<Prefetcher>(
        *dataset_, *loader_,
        Prefetcher::Options{PlanFor(), state.epoch, state.position, order_, extras_.last_epoch});
  }
  std::optional<StepResult> step = prefetcher_->Take(timeout);
  if (!step) return {};
  for (const std::string& warning : dataset_->TakeWarnings())
    ledger_.Say(Severity::kWarning, warning);
  if (step->error) std::rethrow_exception(step->error);
  ledger_.Commit(step->plan, step->slots, step->fingerprint);
  epoch_ended_ = step->plan.last;
  if (epoch_ended_ && (order_ || step->plan.epoch >= extras_.last_epoch)) prefetcher_.reset();
  return {std::move(step->batch), false, std::move(step->extents)};
}

Engine::Polled Engine::Poll(std::chrono::nanoseconds timeout) {
  RequireOwnProcess();
  if (failure_) std::rethrow_exception(failure_);
  just_restored_ = false;
  if (std::exchange(epoch_ended_, false)) return {.epoch_ended = true};
  const auto start = Clock::now();
  Stats& stats = ledger_.stats();
  if (const auto since = std::exchange(delivered_at_, std::nullopt))
    stats.consumer_wait += Seconds(start - *since);
  try {
    if (!loader_) loader_ = std::make_unique<SampleLoader>(*dataset_, options_.threads);
    owner_ = ProcessId();
    const auto busy_before = loader_->busy();
    Polled polled = Advance(timeout);
    // Time that the decode threads spent idle meanwhile was time without bytes to decode.
    const double waited = Seconds(Clock::now() - start);
    const double decoding =
        std::min(waited, Seconds(loader_->busy() - busy_before) / loader_->threads());
    stats.decode_wait += decoding;
    stats.storage_wait += waited - decoding;
    if (polled.batch) delivered_at_ = Clock::now();
    return polled;
  } catch (const std::bad_alloc&) {
    failure_ = std::make_exception_ptr(
        OutageError("out of memory; lower the batch size, or prefetch.bytes"));
  } catch (...) {
    failure_ = std::current_exception();
  }
  prefetcher_.reset();
  learner_.reset();
  LogStop();
  std::rethrow_exception(failure_);
}

}  // namespace sureload
