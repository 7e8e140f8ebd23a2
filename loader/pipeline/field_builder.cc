#include "loader/pipeline/field_builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "codecs/decode.h"
#include "codecs/sniff.h"
#include "loader/checks/value_rules.h"
#include "loader/policy/repair.h"
#include "loader/policy/vote.h"
#include "loader/spec/validate.h"
#include "loader/values/elements.h"

namespace sureload {

FieldBuilder::FieldBuilder(const Dataset& dataset, Sample& sample, std::size_t index)
    : dataset_(dataset),
      sample_(sample),
      index_(index),
      field_(dataset.spec.fields[index]),
      state_(sample.fields[index]) {
  state_.value.reset();
  state_.decoded.reset();
}

Decision FieldBuilder::Handle(Fault fault, const Part* part, Remedies remedies) {
  const Decision decision = Decide(dataset_.spec.policy, field_.name, fault.reason, remedies);
  Record(std::move(fault), part, decision.action);
  return decision;
}

// `part` is null for a fault of the field as a whole.
void FieldBuilder::Record(Fault fault, const Part* part, Action action) {
  fault.remains.reset();
  if (part == nullptr) Suspect(index_, fault);
  if (part == nullptr && parts_.size() == 1) part = parts_.data();
  Sample::FileState* file = part != nullptr ? part->file : nullptr;
  if (file != nullptr && !file->suspicion) file->suspicion = fault;

  Finding finding{EventOf(action), field_.name, file != nullptr ? file->read.path : "",
                  std::move(fault)};
  finding.action = action;
  rejected_ |= Rejects(action);
  (Rejects(action) ? sample_.outcome.rejections : sample_.outcome.findings)
      .push_back(std::move(finding));
}

void FieldBuilder::Suspect(std::size_t field, const Fault& fault) {
  for (const std::size_t file : sample_.fields[field].files) {
    if (!sample_.files[file].suspicion) sample_.files[file].suspicion = fault;
  }
}

void FieldBuilder::Accept(Part& part, Result<Array> result) {
  if (result.ok()) {
    part.array = std::move(result.value());
    ShapeEmptyList(*part.array);
    return;
  }
  const Fault& fault = result.fault();
  const Decision decision = Handle(
      fault, &part, {.keep = fault.remains.has_value(), .fill = fault.reason == Reason::kMissing});
  if (decision.action == Action::kKeep) part.array = fault.remains;
  if (decision.action == Action::kFill) {
    part.absence = fault;
    part.fill = decision.value;
  }
}

void FieldBuilder::DecodeFile(Part& part) {
  const FileRead& read = part.file->read;
  if (read.fault && !read.bytes) return Accept(part, *read.fault);
  if (read.fault && Handle(*read.fault, &part, {.keep = true}).action != Action::kKeep) return;
  if (DecodePartly(part)) return;
  auto result = sureload::Decode(read.bytes.value(), read.path, field_, dataset_.spec.limits);
  if (!result.ok()) part.file->undecodable = true;
  // Bytes and raw values are taken as they are, which says nothing of what they might encode.
  if (result.ok() && field_.format != Format::kBytes && field_.format != Format::kRaw &&
      !field_.codec)
    part.file->decoded = true;
  Accept(part, std::move(result));
}

// Returns false if the file must be decoded whole, as it must for any fault to be described.
bool FieldBuilder::DecodePartly(Part& part) {
  const FileRead& read = part.file->read;
  const Bytes bytes = read.bytes.value().bytes();
  if (field_.transform.empty() || field_.format != Format::kAuto || field_.codec ||
      field_.exif == Exif::kApply || ChecksValues(field_.check, DType::kUint8) ||
      !field_.check.custom.empty() || Sniff(bytes) != Kind::kJpeg) {
    return false;
  }
  PartialImage partial;
  bool whole = false;
  auto decoded =
      DecodeJpegPart(bytes, {field_.color, dataset_.spec.limits}, [&](const Shape& shape) {
        JpegRequest request =
            Transformer(field_, dataset_.spec.limits, sample_.key, field_.check.finite)
                .Request(shape);
        // Stopping early would hide later damage, so these bytes must be known to have none.
        request.stop_early = read.vouched();
        partial = {shape, {}, request.reduction};
        whole = request.region.height == 0;
        return request;
      });
  if (!decoded.ok()) return false;
  partial.region = decoded.value().region;
  part.array = std::move(decoded.value().pixels);
  if (!whole) part.partial = std::move(partial);
  part.file->decoded = true;
  return true;
}

void FieldBuilder::Decode() {
  if (state_.unnamed) {
    Accept(parts_.emplace_back(), *state_.unnamed);
  } else if (!dataset_.index.source(index_).reads_files()) {
    Accept(parts_.emplace_back(), dataset_.index.Value(index_, sample_.outcome.candidate.id));
  } else if (state_.files.empty() && field_.format == Format::kRaw && field_.allow_empty &&
             field_.join == Join::kConcat) {
    Accept(parts_.emplace_back(), sureload::Decode({}, "", field_, dataset_.spec.limits));
  } else if (state_.files.empty()) {
    Accept(parts_.emplace_back(), Fault{Reason::kMissing, "its list of files is empty"});
  }
  parts_.reserve(state_.files.size());
  for (const std::size_t file : state_.files)
    DecodeFile(parts_.emplace_back(Part{&sample_.files[file]}));
  // The field's other files say best how wide an empty list among them is.
  const auto filled = std::ranges::find_if(
      parts_, [](const Part& part) { return part.array && part.array->size() > 0; });
  for (Part& part : parts_) {
    if (filled == parts_.end() || field_.join != Join::kConcat || !part.array ||
        part.shape() != Shape{0})
      continue;
    Shape shape = filled->shape().empty() ? Shape{0} : filled->shape();
    shape[0] = 0;
    part.array = Array(filled->array->dtype(), shape);
  }
  if (const Part& first = filled != parts_.end() ? *filled : parts_[0]; first.array)
    state_.decoded = Layout{first.array->dtype(), first.shape()};
}

bool FieldBuilder::needs_filling() const {
  return std::ranges::any_of(parts_, [](const Part& part) { return part.absence.has_value(); });
}

// An empty list, such as a frame's boxes when there are none, does not say how wide its rows are.
void FieldBuilder::ShapeEmptyList(Array& array) const {
  if (array.size() > 0 || array.shape().size() != 1 || IsText(array.dtype()) ||
      (!field_.paths.empty() && field_.join == Join::kStack))
    return;
  Layout layout = dataset_.usual[index_].value_or(Layout{array.dtype(), {0}});
  if (const auto& axes = field_.check.shape; axes && axes->size() != layout.shape.size()) {
    layout.shape.clear();
    for (const Axis& axis : *axes) layout.shape.push_back(axis.size.min);
  }
  if (layout.shape.empty()) return;
  layout.shape[0] = 0;
  array = Array(layout.dtype, layout.shape);
}

// The stand-in has the form of the field's other files, or else of its files in other samples, as
// far as the `shape` rule leaves that open. Where the number of rows is free, it has the fewest.
void FieldBuilder::FillIn(Part& part, const AxisSizes& sizes) {
  const auto sibling =
      std::ranges::find_if(parts_, [](const Part& other) { return other.array && !other.absence; });
  std::optional<Layout> layout = dataset_.usual[index_];
  if (sibling != parts_.end()) layout = Layout{sibling->array->dtype(), sibling->shape()};
  if (field_.format == Format::kText || field_.format == Format::kBytes) {
    layout = Layout{field_.format == Format::kText ? DType::kText : DType::kBytes, {0}};
  }
  std::vector<Axis> axes = field_.check.shape.value_or(std::vector<Axis>());
  if (!field_.paths.empty() && field_.join == Join::kStack && !axes.empty())
    axes.erase(axes.begin());
  if (const auto dtype = field_.dtype ? field_.dtype : field_.check.dtype; !layout && dtype) {
    layout =
        Layout{*dtype, field_.columns ? Shape{0, *field_.columns}
                                      : Shape(field_.format == Format::kRaw ? 1 : axes.size(), 0)};
  }
  if (!layout || (!IsText(layout->dtype) && !Holds(layout->dtype, part.fill))) {
    Fault fault = part.absence.value();
    fault.message += layout ? fmt::format("; it cannot be filled, as {} does not fit {}", part.fill,
                                          Name(layout->dtype))
                            : "; it cannot be filled until `check` gives its `dtype` and `shape`";
    Handle(fault, &part, {});
    return;
  }
  Shape& shape = layout->shape;
  const Collate collate = dataset_.CollateOf(index_, layout->dtype);
  const bool ragged =
      field_.paths.empty() ? collate != Collate::kStack : field_.join == Join::kConcat;
  if (ragged && !shape.empty()) shape[0] = 0;
  for (std::size_t i = 0;
       i < shape.size() && axes.size() == shape.size() && sibling == parts_.end(); ++i) {
    const auto named = sizes.find(axes[i].name);
    shape[i] = named != sizes.end() ? named->second.size
                                    : std::clamp(shape[i], axes[i].size.min, axes[i].size.max);
  }
  Fill(part.array.emplace(layout->dtype, shape), IsText(layout->dtype) ? 0 : part.fill);
}

std::optional<FieldValue> FieldBuilder::JoinParts() {
  const bool concat = field_.join == Join::kConcat;
  if (const Part& only = parts_[0]; field_.paths.empty() || (parts_.size() == 1 && concat)) {
    return FieldValue{only.array.value().dtype(), only.shape(), {*only.array}};
  }
  LayoutVote vote;
  for (const Part& part : parts_)
    vote.Add(Layout::For(concat ? Collate::kConcat : Collate::kStack, part.array->dtype(),
                         part.shape()));
  const Layout common = vote.Ranked()[0].first;
  FieldValue value{common.dtype, common.shape};
  std::int64_t rows = 0;
  for (const Part& part : parts_) {
    const Array& array = value.parts.emplace_back(part.array.value());
    rows += concat && !part.shape().empty() ? part.shape()[0] : 1;
    if (auto fault =
            CompareLayout(common, array.dtype(), part.shape(), "the field's other files")) {
      Suspect(index_, *fault);
      Handle(*fault, &part, {});
    }
  }
  if (rejected_) return std::nullopt;
  if (!concat || value.shape.empty()) value.shape.insert(value.shape.begin(), 0);
  value.shape[0] = rows;
  return value;
}

bool FieldBuilder::CheckForm(const FieldValue& value) {
  for (const Fault& fault : dataset_.schema.CheckForm(index_, value.dtype, value.shape)) {
    const auto same = [&](const Finding& kept) {
      return kept.field == field_.name && kept.fault.reason == fault.reason;
    };
    if (!rejected_ && std::ranges::none_of(sample_.outcome.findings, same))
      Handle(fault, nullptr, {.keep = true});
  }
  return !rejected_;
}

bool FieldBuilder::CheckAndRepair(Part& part) {
  Repair repair =
      sureload::CheckAndRepair(dataset_.spec.policy, field_.name, field_.check, part.array.value(),
                               {.to_nothing = field_.format != Format::kRaw || field_.allow_empty});
  for (Ruling& ruling : repair.rulings)
    Record(std::move(ruling.fault), &part, ruling.decision.action);
  if (repair.mended) part.array = repair.mended;
  return repair.mended.has_value();
}

void FieldBuilder::CheckWhole(const FieldValue& value, AxisSizes& sizes) {
  std::size_t other = index_;
  if (const auto fault = dataset_.schema.CheckAxes(index_, value.shape, sizes, other)) {
    Suspect(other, *fault);
    Handle(*fault, nullptr, {.keep = true});
  }
  if (field_.check.custom.empty()) return;
  const Array whole = value.Whole();
  for (const CustomCheck& check : field_.check.custom) {
    if (const auto fault = rejected_ ? std::nullopt : check(whole))
      Handle(*fault, nullptr, {.keep = true});
  }
}

void FieldBuilder::TransformParts() {
  const auto kept_nan = [&](const Finding& finding) {
    return finding.event == Event::kKept && finding.field == field_.name &&
           finding.fault.reason == Reason::kNonFinite;
  };
  const bool was_finite = field_.check.finite && field_.check.finite_except.empty() &&
                          std::ranges::none_of(sample_.outcome.findings, kept_nan);
  const Transformer transformer(field_, dataset_.spec.limits, sample_.key, was_finite);
  for (std::size_t i = 0; i < parts_.size() && !rejected_; ++i) {
    Part& part = parts_[i];
    std::optional<Array> room = state_.destination;
    if (room && field_.join == Join::kStack) {
      const std::size_t share = room->size() / parts_.size();
      room = room->View(room->dtype(), {static_cast<std::int64_t>(share)},
                        i * share * SizeOf(room->dtype()));
    }
    auto result =
        transformer.Apply(part.array.value(), part.partial,
                          parts_.size() == 1 || field_.join == Join::kStack ? room : std::nullopt);
    part.partial.reset();
    if (result.ok()) {
      part.array = std::move(result.value());
    } else {
      Handle(result.fault(), &part, {});
    }
  }
}

void FieldBuilder::CheckBatchable(const FieldValue& value) {
  const Collate collate = dataset_.CollateOf(index_, value.dtype);
  if (const auto fault = dataset_.schema.CheckLayout(index_, value.dtype, value.shape)) {
    Handle(*fault, nullptr, {});
  } else if (value.shape.empty() && (collate == Collate::kConcat || collate == Collate::kPad)) {
    Handle({Reason::kShape, "is a single number, which has no rows to concatenate or pad",
            "at least one axis", "[]"},
           nullptr, {});
  } else if (collate == Collate::kPad && !Holds(value.dtype, field_.pad_value)) {
    Handle({Reason::kDtype, fmt::format("is {}, which cannot hold the pad_value {}",
                                        Name(value.dtype), field_.pad_value)},
           nullptr, {});
  }
}

void FieldBuilder::Finish(AxisSizes& sizes) {
  for (Part& part : parts_) {
    if (part.absence && !rejected_) FillIn(part, sizes);
  }
  // Cameras of different sizes may agree once they are resized, unless a rule looks at them before.
  const Check& check = field_.check;
  const bool join_first =
      field_.transform.empty() || check.shape || check.dtype || !check.custom.empty();
  std::optional<FieldValue> value = rejected_ || !join_first ? std::nullopt : JoinParts();
  if (value) CheckForm(*value);
  // Files that decoded are checked even if another did not, so that `check` reports them all.
  if (value && rejected_) return;
  bool changed = false;
  for (Part& part : parts_) changed |= part.array && CheckAndRepair(part);
  if (rejected_) return;
  if (value && changed) value = JoinParts();
  if (value && (!changed || CheckForm(*value))) CheckWhole(*value, sizes);
  if (!rejected_ && !field_.transform.empty()) {
    TransformParts();
    if (!rejected_) value = JoinParts();
  }
  if (!rejected_) CheckBatchable(value.value());
  if (!rejected_) state_.value = std::move(value);
}

}  // namespace sureload
