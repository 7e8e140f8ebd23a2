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
// the other, and moves `next` past them.
Result<Motion> Transformer::PlanMotion(const Shape& shape, std::size_t& next) const {
  if (auto fault = FindNoImage(shape)) return *fault;
  Motion motion(shape[0], shape[1]);
  for (; next < steps_.size(); ++next) {
    const GeometricStep* step = steps_[next].step->geometric();
    if (step == nullptr || (step->resamples() && !motion.only_crops())) break;
    Random random = steps_[next].random;
    if (auto fault = step->AddTo(motion, random)) return *fault;
  }
  return motion;
}

PartRequest Transformer::Request(const Field& field, const Chain& chain, const Limits& limits,
                                 std::uint64_t key, const Shape& shape,
                                 const std::optional<Motion>& augmented) {
  PartRequest request{.reduction = field.reduce ? 8 : 1};
  std::vector<std::pair<Motion, Interpolation>> motions;
  for (std::int64_t view = 0; view < (augmented ? 1 : field.views.value_or(1)); ++view) {
    const Transformer transformer(field, chain, limits, ViewKey(key, view), field.check.finite);
    std::size_t next = 0;
    const Result<Motion> planned = augmented ? *augmented : transformer.PlanMotion(shape, next);
    if (!planned.ok() || (next == 0 && !augmented)) return {};
    const Motion& motion = planned.value();
    if (!motion.aligned() || (view == 0 && !transformer.NoLevelCanFail(shape)) ||
        CheckImageSize(motion.height(), motion.width(), 1, limits))
      return {};
    while (request.reduction > 1 &&
           std::min(motion.shrink().x, motion.shrink().y) < request.reduction)
      request.reduction /= 2;
    motions.emplace_back(motion, transformer.InterpolationOf(motion, DType::kUint8));
  }
  for (const auto& [motion, interpolation] : motions)
    request.region =
        Spanning(request.region, MakeTaps(motion, interpolation, request.reduction).Footprint());
  return request.region.height > 0 ? request : PartRequest{};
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

Result<Array> Transformer::Apply(const Array& input, const std::optional<PartialImage>& partial,
                                 const std::optional<Motion>& augmented,
                                 const std::optional<Array>& room) const {
  if (input.dtype() == DType::kText || IsComplex(input.dtype())) {
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but its transforms need real numbers", Name(input.dtype()))};
  }
  const bool safe = partial || (input.dtype() == DType::kUint8 && NoLevelCanFail(input.shape()));
  // A value that would fail must do so whether or not this epoch's crop happens to hold it.
  if (!safe && (augmented || AnyStep(chain_, &Step::moves_at_random))) {
    if (auto fault = TryValueSteps(input)) return *fault;
  }
  std::size_t next = 0;
  Result<Array> array = augmented ? Render(input, partial, *augmented, room, next) : input;
  while (next < steps_.size() && array.ok()) {
    const Array current = array.value();
    const bool untouched = current.bytes().data() == input.bytes().data();
    const Step& step = *steps_[next].step;
    if (const PixelStep* on_pixels = step.on_pixels()) {
      if (auto fault = on_pixels->takes_any_image() ? std::nullopt : FindNoPhoto(current))
        return *fault;
      const bool chw = std::ranges::any_of(std::span(steps_).first(next), MovesChannels);
      Random random = steps_[next++].random;
      // Other fields and views may share the input.
      array = on_pixels->Alter(untouched ? CopyOf(current) : current, chw, random);
    } else if (const ValueStep* by_value = step.by_value();
               by_value != nullptr &&
               (!IsRgb(current) || current.size() == 0 || !by_value->prefers_fused_pass())) {
      array = by_value->Apply(current);
      ++next;
    } else {
      const std::optional<PartialImage> part = untouched ? partial : std::nullopt;
      const Result<Motion> motion = PlanMotion(part ? part->shape : current.shape(), next);
      array = motion.ok() ? Render(current, part, motion.value(), room, next) : motion.fault();
    }
  }
  if (auto fault =
          array.ok() && keep_finite_ && !safe ? FindNonFinite(array.value()) : std::nullopt)
    return *fault;
  return array;
}

}  // namespace sureload
