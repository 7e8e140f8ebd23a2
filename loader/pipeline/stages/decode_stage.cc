#include <algorithm>
#include <map>

#include "loader/checks/value_rules.h"
#include "loader/pipeline/stages/stages.h"
#include "values/elements.h"

namespace sureload {
namespace {

void NoteDecode(Sample::FileState& file, Scrutiny scrutiny, bool whole, bool has_arrays) {
  if (!whole) {
    file.undecodable = true;
  } else if (scrutiny != Scrutiny::kNone) {
    (has_arrays ? file.decoded : file.examined) = true;
  }
}

// Begins the cache's entry for a file, if one is wanted. `whole` is the shape of a partial image.
void Offer(CachedPart* cached, const Result<Array>& result, const Shape* whole, Scrutiny scrutiny,
           const Traits& traits) {
  if (cached == nullptr || cached->use != CacheUse::kFill ||
      (!result.ok() && (!result.fault().remains || !result.fault().remedy.empty())))
    return;
  const Array& array = result.ok() ? result.value() : *result.fault().remains;
  cached->entry = CacheEntry{.decoded = {array.dtype(), whole != nullptr ? *whole : array.shape()},
                             .array = array,
                             .fault = result.ok() ? std::nullopt : std::optional(result.fault()),
                             .scrutiny = scrutiny,
                             .traits = traits};
}

// The array, unless the spec leaves a doubt about it.
Result<Array> UnlessDoubted(const NamedArray& named) {
  if (!named.doubt || !named.array.ok()) return named.array;
  Fault fault = *named.doubt;
  fault.remains = named.array.value();
  return fault;
}

// Decodes each file once for all the fields that can share that.
class SharedDecodes {
 public:
  SharedDecodes(const Dataset& dataset, Sample& sample) : dataset_(dataset), sample_(sample) {}

  // The arrays that one file gives one field.
  std::vector<Result<Array>> Take(std::size_t file, std::size_t field, Traits& traits) {
    const FieldPlan& plan = dataset_.plans[field];
    const auto [entry, fresh] = done_.try_emplace({file, plan.decode_group});
    if (fresh) entry->second = Run(file, plan);
    const Shared* shared = &entry->second;
    const Decoded& decoded = shared->decoded;
    std::vector<Result<Array>> arrays;
    if (plan.takes_every_array) {
      for (const NamedArray& named : decoded.arrays) arrays.push_back(named.array);
    } else {
      const auto place = std::ranges::lower_bound(shared->fields, &dataset_.spec.fields[field]);
      arrays.push_back(UnlessDoubted(decoded.NamedFor(place - shared->fields.begin())));
      traits = decoded.traits;
      const Field& own = dataset_.spec.fields[field];
      CachedPart* cached = sample_.CachedOf(field, file);
      if (cached != nullptr && plan.weighs_exif && traits.orientation != 1)
        cached->use = CacheUse::kMiss;
      if (sample_.voter && !own.role && !traits.lossy && arrays[0].ok()) {
        traits.few_values = CountFewValues(arrays[0].value());
        traits.holes = HasHoles(arrays[0].value());
      }
      Offer(cached, arrays[0], nullptr, decoded.scrutiny, traits);
    }
    const auto sound = [](const Result<Array>& array) {
      return array.ok() || array.fault().reason == Reason::kAmbiguous;
    };
    NoteDecode(sample_.files[file], decoded.scrutiny, std::ranges::all_of(arrays, sound),
               !arrays.empty());
    // A list's arrays reach the user as they are, and each may be written to.
    if (shared->fields.size() > 1 && dataset_.spec.fields[field].collate == Collate::kList &&
        arrays[0].ok())
      arrays[0] = CopyOf(arrays[0].value());
    return arrays;
  }

 private:
  struct Shared {
    // In the spec's order.
    std::vector<const Field*> fields;
    Decoded decoded;
  };

  [[nodiscard]] Shared Run(std::size_t file, const FieldPlan& plan) const {
    Shared shared;
    for (const std::size_t field : sample_.files[file].users) {
      if (dataset_.plans[field].decode_group == plan.decode_group)
        shared.fields.push_back(&dataset_.spec.fields[field]);
    }
    const FileRead& read = sample_.files[file].read;
    if (read.bytes || read.ranges) {
      FileBytes bytes = read.ranges ? *read.ranges : FileBytes(*read.bytes);
      shared.decoded = plan.decode(bytes, {read.path, shared.fields, dataset_.spec.limits});
    } else if (read.structure.fault) {
      // The file was too large to hold, and the reader has followed its structure.
      shared.decoded = Decoded::Only(*read.structure.fault);
    } else {
      shared.decoded.scrutiny = read.structure.known ? Scrutiny::kStructure : Scrutiny::kNone;
    }
    return shared;
  }

  const Dataset& dataset_;
  Sample& sample_;
  // By the file and the decode group.
  std::map<std::pair<std::size_t, std::size_t>, Shared> done_;
};

class FieldDecoder {
 public:
  // It decodes the field after the `earlier` ones.
  FieldDecoder(const Dataset& dataset, Sample& sample, const DecodedSample& earlier,
               FieldVerdict& verdict)
      : dataset_(dataset),
        sample_(sample),
        earlier_(earlier),
        index_(earlier.fields.size()),
        field_(dataset.spec.fields[index_]),
        plan_(dataset.plans[index_]),
        verdict_(verdict) {}

  DecodedField Run(SharedDecodes& decodes) {
    Sample::FieldState& state = sample_.fields[index_];
    if (state.unnamed) {
      Accept(*state.unnamed, std::nullopt);
    } else if (!dataset_.index.source(index_).reads_files()) {
      Accept(dataset_.index.Value(index_, sample_.outcome.candidate.id), std::nullopt);
    } else if (state.files.empty() && field_.allow_empty && field_.join == Join::kConcat) {
      Accept(Decode({}, "", field_, dataset_.spec.limits), std::nullopt);
    } else if (state.files.empty()) {
      Accept(Fault{Reason::kMissing, "its list of files is empty"}, std::nullopt);
    }
    for (const std::size_t file : state.files) {
      const std::size_t before = decoded_.parts.size();
      const Traits traits = DecodeFile(file, decodes);
      for (Part& part : std::span(decoded_.parts).subspan(before)) part.traits = traits;
    }
    state.traits = decoded_.parts.empty() ? Traits() : decoded_.parts[0].traits;
    state.decoded = MatchEmptyLists();
    constexpr std::size_t kLargestAnnotation = 1 << 16;
    state.annotation.reset();
    if (sample_.voter && state.decoded && !state.traits.picture &&
        !decoded_.IsAbsent(decoded_.parts[0]) &&
        decoded_.parts[0].array.size() <= kLargestAnnotation)
      state.annotation = CopyOf(decoded_.parts[0].array);
    return std::move(decoded_);
  }

 private:
  void Accept(Result<Array> result, FieldVerdict::Culprit file) {
    if (result.ok()) return decoded_.parts.push_back({file, ShapeEmptyList(result.value())});
    const Fault& fault = result.fault();
    const Decision decision = verdict_.Report(
        fault, file, {.keep = fault.remains.has_value(), .fill = fault.reason == Reason::kMissing});
    if (decision.action == Action::kKeep) decoded_.parts.push_back({file, *fault.remains});
    if (decision.action == Action::kFill) {
      decoded_.absences.push_back({decoded_.parts.size(), fault, decision.value});
      decoded_.parts.push_back({file});
    }
  }

  void Recall(const CacheEntry& entry, std::size_t file) {
    NoteDecode(sample_.files[file], entry.scrutiny, !entry.fault, true);
    if (entry.fault && verdict_.Report(*entry.fault, file, {.keep = true}).action != Action::kKeep)
      return;
    if (!entry.checked && !entry.fault) return Accept(entry.array, file);
    decoded_.parts.push_back({.file = file,
                              .array = entry.array,
                              .partial = entry.partial,
                              .checked = entry.checked,
                              .progress = {entry.decoded, entry.steps}});
  }

  Traits DecodeFile(std::size_t file, SharedDecodes& decodes) {
    const FileRead& read = sample_.files[file].read;
    CachedPart* cached = sample_.CachedOf(index_, file);
    // Another field may have had the file read, and found it changed.
    if (cached != nullptr && read.fault) cached->use = CacheUse::kMiss;
    if (cached != nullptr && cached->use == CacheUse::kHit) {
      Recall(*cached->entry, file);
      return cached->entry->traits;
    }
    if (cached != nullptr) cached->entry.reset();
    if (read.fault && !read.bytes && !read.ranges) {
      Accept(*read.fault, file);
      return {};
    }
    if (read.fault && verdict_.Report(*read.fault, file, {.keep = true}).action != Action::kKeep)
      return {};
    if (const auto traits = DecodePartly(file, cached)) return *traits;
    Traits traits;
    std::vector<Result<Array>> arrays = decodes.Take(file, index_, traits);
    if (arrays.empty()) decoded_.parts.push_back({file});
    for (Result<Array>& array : arrays) Accept(std::move(array), file);
    return traits;
  }

  // What `augment` will do to an image of this shape, if the frame's size is known by now.
  [[nodiscard]] std::optional<Motion> ForeseeMotion(const Shape& shape) const {
    const std::size_t index = dataset_.augmentation.frame.value();
    if (index > index_ || dataset_.spec.fields[index].channels == ChannelAxis::kFirst)
      return std::nullopt;
    const std::vector<Part>& parts = (index == index_ ? decoded_ : earlier_.fields[index]).parts;
    if (parts.empty() && index != index_) return std::nullopt;
    if (!parts.empty() && dataset_.plans[index].weighs_exif && parts[0].traits.orientation != 1)
      return std::nullopt;
    return dataset_.augmentation.Foresee(sample_.key, parts.empty() ? shape : parts[0].shape(),
                                         shape);
  }

  [[nodiscard]] bool MayLeaveOutPixels() const {
    return plan_.takes_crops && !ChecksValues(field_.check, DType::kUint8);
  }

  [[nodiscard]] PartRequest RequestFor(const Shape& shape, CachedPart* cached) const {
    if (!MayLeaveOutPixels()) return {};
    if (cached != nullptr && cached->use == CacheUse::kFill) {
      const auto request = Transformer::RequestLeading(field_, plan_.chain, dataset_.spec.limits,
                                                       shape, plan_.leading_steps);
      if (request) return *request;
      cached->use = CacheUse::kMiss;
    }
    const bool augmented = dataset_.augmentation.Moves(field_);
    const std::optional<Motion> motion = augmented ? ForeseeMotion(shape) : std::nullopt;
    if (augmented && !motion) return {};
    return Transformer::Request(field_, plan_.chain, dataset_.spec.limits, sample_.key, shape,
                                motion);
  }

  // Gives nothing if the file must take the plain way.
  std::optional<Traits> DecodePartly(std::size_t file, CachedPart* cached) {
    const FileRead& read = sample_.files[file].read;
    std::string_view table = read.vouched() ? std::string_view(read.seek_table) : "";
    // A table makes even a whole decode faster, but not as fast as one that fields share.
    if (!read.bytes ||
        (!MayLeaveOutPixels() && (table.empty() || sample_.files[file].users.size() > 1)))
      return std::nullopt;
    const Traits traits = PeekTraits(read.bytes->bytes());
    if (plan_.weighs_exif && traits.orientation != 1) return std::nullopt;
    std::optional<PartialImage> partial;
    const auto decode = [&] {
      return DecodePart(read.bytes->bytes(), field_, dataset_.spec.limits, [&](const Shape& shape) {
        PartRequest request = RequestFor(shape, cached);
        // Stopping early would hide later damage, so these bytes must be known to have none.
        request.stop_early = read.vouched();
        request.seek_table = table;
        if (request.region.height > 0) partial = {shape, {}, request.reduction};
        return request;
      });
    };
    std::optional<ImagePart> image = decode();
    if (!image && !std::exchange(table, "").empty()) {
      image = decode();
      if (image) dataset_.seek_file->NoteDamage();
    }
    if (!image) return std::nullopt;
    if (partial) partial->region = image->region;
    Offer(cached, image->pixels, partial ? &partial->shape : nullptr, Scrutiny::kValues, traits);
    decoded_.parts.push_back({file, std::move(image->pixels), std::move(partial)});
    sample_.files[file].decoded = true;
    return traits;
  }

  [[nodiscard]] Array ShapeEmptyList(Array& array) const {
    if (!LacksWidth(field_, array.shape()) || IsText(array.dtype()) ||
        (!field_.paths.empty() && field_.join == Join::kStack))
      return std::move(array);
    Layout layout = dataset_.usual[index_].value_or(Layout{array.dtype(), array.shape()});
    if (const auto& axes = field_.check.shape;
        axes && (axes->size() != layout.shape.size() || layout.shape == Shape{0, 0})) {
      layout.shape.clear();
      for (const Axis& axis : *axes) layout.shape.push_back(axis.size.min);
    }
    if (layout.shape.empty()) return std::move(array);
    layout.shape[0] = 0;
    return {layout.dtype, layout.shape};
  }

  // The field's other files say best how wide an empty list among them is. Returns what its files
  // decode to, if that is known.
  std::optional<Layout> MatchEmptyLists() {
    std::vector<Part>& parts = decoded_.parts;
    const auto filled = std::ranges::find_if(
        parts, [](const Part& part) { return part.array.size() > 0 || part.progress.steps > 0; });
    if (filled == parts.end()) {
      if (parts.empty() || decoded_.IsAbsent(parts[0])) return std::nullopt;
      return Layout{parts[0].dtype(), parts[0].shape()};
    }
    for (Part& part : parts) {
      if (field_.join != Join::kConcat || decoded_.IsAbsent(part) ||
          !LacksWidth(field_, part.shape()))
        continue;
      Shape shape = filled->shape().empty() ? Shape{0} : filled->shape();
      shape[0] = 0;
      part.array = Array(filled->dtype(), shape);
    }
    return Layout{filled->dtype(), filled->shape()};
  }

  const Dataset& dataset_;
  Sample& sample_;
  const DecodedSample& earlier_;
  std::size_t index_;
  const Field& field_;
  const FieldPlan& plan_;
  FieldVerdict& verdict_;
  DecodedField decoded_;
};

}  // namespace

bool DecodedField::IsAbsent(const Part& part) const {
  return std::ranges::binary_search(absences, static_cast<std::size_t>(&part - parts.data()), {},
                                    &Absence::part);
}

DecodedSample DecodeStage(const Dataset& dataset, Sample& sample,
                          std::span<FieldVerdict> verdicts) {
  SharedDecodes decodes(dataset, sample);
  DecodedSample decoded;
  decoded.fields.reserve(verdicts.size());
  for (std::size_t field = 0; field < verdicts.size(); ++field)
    decoded.fields.push_back(FieldDecoder(dataset, sample, decoded, verdicts[field]).Run(decodes));
  AgreementStage(dataset, sample, decoded, verdicts);
  return decoded;
}

}  // namespace sureload
