#include "loader/transforms/transformer.h"

#include <fmt/core.h>

#include <algorithm>

#include "codecs/options.h"
#include "loader/checks/value_rules.h"
#include "loader/transforms/colors.h"
#include "loader/transforms/resample.h"
#include "values/elements.h"

namespace sureload {
namespace {

std::optional<Fault> FindNonFinite(const Array& array) {
  auto faults = CheckValues({}, array);
  if (faults.empty()) return std::nullopt;
  faults[0].message = "after its transforms, " + faults[0].message;
  return faults[0];
}

// Takes over the steps from `next` on that the resampling's own pass can do.
Finish FuseTail(const std::vector<DrawnStep>& steps, std::size_t& next) {
  Finish finish;
  for (; next < steps.size(); ++next) {
    const ValueStep* step = steps[next].step->by_value();
    if (step == nullptr || !step->FuseInto(finish)) break;
  }
  return finish;
}

bool IsRgb(const Array& image) {
  return image.dtype() == DType::kUint8 && image.shape().size() == 3 && image.shape()[2] == 3;
}

bool WorksInPlace(const DrawnStep& drawn) {
  return drawn.step->on_pixels() != nullptr && drawn.step->on_pixels()->takes_any_image();
}

bool MovesChannels(const DrawnStep& drawn) {
  return drawn.step->by_value() != nullptr && drawn.step->by_value()->moves_channels();
}

Region Spanning(const Region& a, const Region& b) {
  if (a.height == 0 || b.height == 0) return a.height == 0 ? b : a;
  const std::int64_t top = std::min(a.top, b.top);
  const std::int64_t left = std::min(a.left, b.left);
  return {top, left, std::max(a.top + a.height, b.top + b.height) - top,
          std::max(a.left + a.width, b.left + b.width) - left};
}

}  // namespace

std::uint64_t ViewKey(std::uint64_t key, std::int64_t view) {
  return view == 0 ? key : RandomKey(Stream::kTransform, key, {view});
}

std::optional<Fault> FindNoImage(const Shape& shape) {
  if ((shape.size() == 2 || shape.size() == 3) && std::ranges::count(shape, 0) == 0)
    return std::nullopt;
  return Fault{Reason::kShape,
               fmt::format("has the shape {}, but its transforms need an image", ToString(shape)),
               "[H, W] or [H, W, C]", ToString(shape)};
}

Transformer::Transformer(const Field& field, const Chain& chain, const Limits& limits,
                         std::uint64_t key, bool keep_finite)
    : field_(field),
      chain_(chain),
      limits_(limits),
      steps_(DrawSteps(chain, key)),
      keep_finite_(keep_finite) {
  // Such a step gives the same in either layout, and would keep chw out of the fused pass.
  for (std::size_t i = steps_.size(); i > 1; --i) {
    if (MovesChannels(steps_[i - 1]) && WorksInPlace(steps_[i - 2]))
      std::swap(steps_[i - 1], steps_[i - 2]);
  }
}

Interpolation Transformer::InterpolationOf(const Motion& motion, DType dtype) const {
  const bool labels =
      field_.color == Color::kStored || field_.role == Role::kMask || dtype == DType::kBool;
  return labels ? Interpolation::kNearest : motion.interpolation();
}

std::optional<Fault> Transformer::TryValueSteps(const Array& input) const {
  Result<Array> array = input;
  for (const Link& link : chain_) {
    if (const ValueStep* step = link.step->by_value()) array = step->Apply(array.value());
    if (!array.ok()) return array.fault();
  }
  return keep_finite_ ? FindNonFinite(array.value()) : std::nullopt;
}

// Tries every level that a uint8 image of this shape can have, in every channel.
bool Transformer::NoLevelCanFail(const Shape& shape) const {
  if (shape.size() != 2 && (shape.size() != 3 || shape[2] > 4)) return false;
  Shape small = shape;
  small[0] = 256;
  small[1] = 1;
  const Array ramp(DType::kUint8, small);
  const auto levels = ramp.values<std::uint8_t>();
  for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = i * 256 / levels.size();
  return !TryValueSteps(ramp);
}

// Folds the geometric steps from `next` on, as far as one pass gives what they would give one after
// the other, and moves `next` past them. With `resampled`, the pass has had its one resampling.
Result<Motion> Transformer::PlanMotion(const Shape& shape, std::size_t& next,
                                       bool resampled) const {
  if (auto fault = FindNoImage(shape)) return *fault;
  Motion motion(shape[0], shape[1]);
  for (; next < steps_.size(); ++next) {
    const GeometricStep* step = steps_[next].step->geometric();
    if (step == nullptr || (step->resamples() && (resampled || !motion.only_crops()))) break;
    // An earlier resizing in this pass changed nothing, so its filter must not be used here.
    if (step->resamples()) motion.ForgetPreference();
    Random random = steps_[next].random;
    if (auto fault = step->AddTo(motion, random)) return *fault;
  }
  return motion;
}

std::vector<Transformer> Transformer::ViewsOf(const Field& field, const Chain& chain,
                                              const Limits& limits, std::uint64_t key) {
  std::vector<Transformer> views;
  for (std::int64_t view = 0; view < field.views.value_or(1); ++view)
    views.emplace_back(field, chain, limits, ViewKey(key, view), field.check.finite);
  return views;
}

Transformer Transformer::Leading(std::size_t count) const {
  Transformer leading = *this;
  leading.steps_.erase(leading.steps_.begin() + static_cast<std::ptrdiff_t>(count),
                       leading.steps_.end());
  return leading;
}

// For leading steps: whether their pass from `next` on only crops, and a later step may resample in
// it. Its weights then depend on those crops in their last bits.
bool Transformer::LeavesPassOpen(const Shape& shape, std::size_t next) const {
  const Result<Motion> motion = PlanMotion(shape, next);
  return motion.ok() && motion.value().only_crops() && next == steps_.size() &&
         PassMayGoOn(chain_, next);
}

// The rest of that pass must then be done as it would have been, with its fused tail.
bool Transformer::EndedInPass(const Progress& progress) const {
  if (progress.steps == 0 || progress.steps == steps_.size() ||
      steps_[progress.steps - 1].step->geometric() == nullptr)
    return false;
  const Step& next = *steps_[progress.steps].step;
  return next.geometric() != nullptr ? !next.geometric()->resamples() : next.by_value() != nullptr;
}

PartRequest Transformer::RequestForViews(const std::vector<Transformer>& views, const Shape& shape,
                                         const std::optional<Motion>& augmented,
                                         const Progress& progress, bool may_reduce) {
  PartRequest request{.reduction = may_reduce ? 8 : 1};
  std::vector<std::pair<Motion, Interpolation>> motions;
  for (const Transformer& view : std::span(views).first(augmented ? 1 : views.size())) {
    std::size_t next = progress.steps;
    const Result<Motion> planned =
        augmented ? *augmented : view.PlanMotion(shape, next, view.EndedInPass(progress));
    if (!planned.ok() || (next == progress.steps && !augmented)) return {};
    const Motion& motion = planned.value();
    if (!motion.aligned() || (motions.empty() && !view.NoLevelCanFail(progress.decoded.shape)) ||
        CheckImageSize(motion.height(), motion.width(), 1, view.limits_))
      return {};
    while (request.reduction > 1 &&
           std::min(motion.shrink().x, motion.shrink().y) < request.reduction)
      request.reduction /= 2;
    motions.emplace_back(motion, view.InterpolationOf(motion, DType::kUint8));
  }
  for (const auto& [motion, interpolation] : motions)
    request.region =
        Spanning(request.region, MakeTaps(motion, interpolation, request.reduction).Footprint());
  return request.region.height > 0 ? request : PartRequest{};
}

PartRequest Transformer::Request(const Field& field, const Chain& chain, const Limits& limits,
                                 std::uint64_t key, const Shape& shape,
                                 const std::optional<Motion>& augmented) {
  return RequestForViews(ViewsOf(field, chain, limits, key), shape, augmented,
                         {{DType::kUint8, shape}}, field.reduce);
}

std::optional<PartRequest> Transformer::RequestLeading(const Field& field, const Chain& chain,
                                                       const Limits& limits, const Shape& shape,
                                                       std::size_t count) {
  const Transformer leading =
      Transformer(field, chain, limits, 0, field.check.finite).Leading(count);
  if (count == 0 || leading.LeavesPassOpen(shape, 0))
    return field.reduce ? std::nullopt : std::optional(PartRequest());
  return RequestForViews({leading}, shape, std::nullopt, {{DType::kUint8, shape}}, field.reduce);
}

Region Transformer::RequestStored(const Field& field, const Chain& chain, const Limits& limits,
                                  std::uint64_t key, const Shape& shape,
                                  const std::optional<Motion>& augmented,
                                  const Progress& progress) {
  if (progress.decoded.dtype != DType::kUint8) return {};
  return RequestForViews(ViewsOf(field, chain, limits, key), shape, augmented, progress, false)
      .region;
}

Result<Array> Transformer::Render(const Array& image, const std::optional<PartialImage>& partial,
                                  const Motion& motion, const std::optional<Array>& room,
                                  std::size_t& next) const {
  const auto pixel = static_cast<int>(SizeOf(image.dtype()) * ChannelsOf(image));
  if (auto fault = CheckImageSize(motion.height(), motion.width(), pixel, limits_)) return *fault;
  const double background = field_.background;
  if (!Holds(image.dtype(), background)) {
    return Fault{Reason::kDtype, fmt::format("is {}, which cannot hold the background {}",
                                             Name(image.dtype()), background)};
  }
  const Interpolation interpolation = InterpolationOf(motion, image.dtype());
  if (!motion.aligned()) return ResampleTurned(image, motion, interpolation, {&background, 1});

  const WarpTaps taps = MakeTaps(motion, interpolation, partial ? partial->reduction : 1);
  const Region region =
      partial ? partial->region : Region{0, 0, image.shape()[0], image.shape()[1]};
  if (const Region both = Spanning(region, taps.Footprint());
      both.height > region.height || both.width > region.width)
    return Fault{Reason::kShape,
                 "cannot follow its sample's first image, whose size a repair has changed"};
  if (!IsRgb(image) || taps.shown.height == 0)
    return Resample(image, region, taps, motion, background);
  const Finish finish = FuseTail(steps_, next);
  const DType dtype = finish.dtype;
  const Shape shape = finish.chw ? Shape{3, motion.height(), motion.width()}
                                 : Shape{motion.height(), motion.width(), 3};
  const bool in_place = std::ranges::all_of(std::span(steps_).subspan(next), WorksInPlace) &&
                        room && room->dtype() == dtype &&
                        room->bytes().size() == ByteSize(dtype, shape);
  Array out = in_place ? room->View(dtype, shape) : Array(dtype, shape);
  ResampleRgb(image, region, taps, finish, background, out);
  return out;
}

// `safe` says that no value of the input's type can fail.
std::optional<Fault> Transformer::Vet(const Array& input, bool safe, bool augmented) const {
  if (input.dtype() == DType::kText || IsComplex(input.dtype())) {
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but its transforms need real numbers", Name(input.dtype()))};
  }
  // A value that would fail must do so whether or not this epoch's crop happens to hold it.
  return !safe && (augmented || AnyStep(chain_, &Step::moves_at_random)) ? TryValueSteps(input)
                                                                         : std::nullopt;
}

// Does the step `next`, with those that fit into its pass. `partial` is of `input`.
Result<Array> Transformer::TakeStep(const Array& current, const Array& input,
                                    const std::optional<PartialImage>& partial,
                                    const std::optional<Array>& room, std::size_t& next) const {
  const bool untouched = current.bytes().data() == input.bytes().data();
  const Step& step = *steps_[next].step;
  if (const PixelStep* on_pixels = step.on_pixels()) {
    if (auto fault = on_pixels->takes_any_image() ? std::nullopt : FindNoPhoto(current))
      return *fault;
    const bool chw = std::ranges::any_of(std::span(steps_).first(next), MovesChannels);
    Random random = steps_[next++].random;
    // Other fields and views may share the input.
    return on_pixels->Alter(untouched ? CopyOf(current) : current, chw, random);
  }
  if (const ValueStep* by_value = step.by_value();
      by_value != nullptr &&
      (!IsRgb(current) || current.size() == 0 || !by_value->prefers_fused_pass())) {
    ++next;
    return by_value->Apply(current);
  }
  const std::optional<PartialImage> part = untouched ? partial : std::nullopt;
  const Result<Motion> motion = PlanMotion(part ? part->shape : current.shape(), next);
  return motion.ok() ? Render(current, part, motion.value(), room, next) : motion.fault();
}

Result<Array> Transformer::Apply(const Array& input, const std::optional<PartialImage>& partial,
                                 const std::optional<Motion>& augmented,
                                 const std::optional<Array>& room, const Progress& progress) const {
  std::size_t next = progress.steps;
  const Layout decoded = next > 0 ? progress.decoded : Layout{input.dtype(), input.shape()};
  const bool safe = partial || (decoded.dtype == DType::kUint8 && NoLevelCanFail(decoded.shape));
  if (auto fault = next == 0 ? Vet(input, safe, augmented.has_value()) : std::nullopt)
    return *fault;
  Result<Array> array = input;
  if (augmented) {
    array = Render(input, partial, *augmented, room, next);
  } else if (EndedInPass(progress)) {
    const Result<Motion> motion = PlanMotion(partial ? partial->shape : input.shape(), next, true);
    array = motion.ok() ? Render(input, partial, motion.value(), room, next) : motion.fault();
  }
  while (next < steps_.size() && array.ok())
    array = TakeStep(array.value(), input, partial, room, next);
  if (auto fault =
          array.ok() && keep_finite_ && !safe ? FindNonFinite(array.value()) : std::nullopt)
    return *fault;
  return array;
}

std::optional<Transformer::Advanced> Transformer::ApplyLeading(
    const Array& input, const std::optional<PartialImage>& partial, std::size_t count) const {
  const bool safe = partial || (input.dtype() == DType::kUint8 && NoLevelCanFail(input.shape()));
  if (Vet(input, safe, false)) return std::nullopt;
  const Transformer leading = Leading(count);
  Advanced advanced{input};
  for (std::size_t next = 0; next < count;) {
    const Shape& shape = partial && next == 0 ? partial->shape : advanced.array.shape();
    if (leading.LeavesPassOpen(shape, next)) break;
    const Result<Array> array =
        leading.TakeStep(advanced.array, input, partial, std::nullopt, next);
    if (!array.ok()) return std::nullopt;
    if (SizeOf(array.value().dtype()) > SizeOf(input.dtype())) break;
    advanced = {array.value(), next};
  }
  return advanced;
}

}  // namespace sureload
