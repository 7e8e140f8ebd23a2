#include "loader/transforms/transformer.h"

#include <fmt/core.h>

#include <algorithm>

#include "codecs/options.h"
#include "loader/checks/value_rules.h"
#include "loader/transforms/resample.h"
#include "values/elements.h"

namespace sureload {
namespace {

bool CropsAtRandom(const Link& link) {
  return link.step->geometric() != nullptr && link.step->geometric()->crops_at_random();
}

std::optional<Fault> FindNonFinite(const Array& array) {
  auto faults = CheckValues({}, array);
  if (faults.empty()) return std::nullopt;
  faults[0].message = "after its transforms, " + faults[0].message;
  return faults[0];
}

Array CropWithPadding(const Array& image, const Region& crop) {
  Shape shape = image.shape();
  const std::int64_t height = std::exchange(shape[0], crop.height);
  const std::int64_t width = std::exchange(shape[1], crop.width);
  Array out(image.dtype(), shape);
  Fill(out, 0);
  const auto pixel = std::ssize(image.bytes()) / (height * width);
  const std::int64_t left = std::max<std::int64_t>(crop.left, 0);
  const std::int64_t count = std::min(crop.left + crop.width, width) - left;
  for (std::int64_t y = std::max<std::int64_t>(crop.top, 0);
       count > 0 && y < std::min(crop.top + crop.height, height); ++y) {
    std::copy_n(&image.bytes()[(y * width + left) * pixel], count * pixel,
                &out.bytes()[((y - crop.top) * crop.width + left - crop.left) * pixel]);
  }
  return out;
}

// Takes over the steps from `next` on that the warp's own pass can do.
Finish FuseTail(const Chain& chain, std::size_t& next) {
  Finish finish;
  for (; next < chain.size(); ++next) {
    const ValueStep* step = chain[next].step->by_value();
    if (step == nullptr || !step->FuseInto(finish)) break;
  }
  return finish;
}

bool IsRgb(const Array& image) {
  return image.dtype() == DType::kUint8 && image.shape().size() == 3 && image.shape()[2] == 3;
}

}  // namespace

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

// Folds as many steps from `next` on as fit into one warp, and moves `next` past them.
Result<Warp> Transformer::PlanWarp(const Shape& shape, std::size_t& next) const {
  WarpBuilder builder(shape[0], shape[1]);
  for (; next < chain_.size() && !builder.warp().pads; ++next) {
    const GeometricStep* step = chain_[next].step->geometric();
    if (step == nullptr) break;
    Random random = chain_[next].Draws(key_);
    const Result<bool> added = step->AddTo(builder, random);
    if (!added.ok()) return added.fault();
    if (!added.value()) break;
  }
  return builder.warp();
}

PartRequest Transformer::Request(const Shape& shape) const {
  std::size_t next = 0;
  const auto planned = PlanWarp(shape, next);
  if (next == 0 || !planned.ok() || planned.value().pads || !NoLevelCanFail(shape)) return {};
  const Warp& warp = planned.value();
  if (CheckImageSize(warp.window.height, warp.window.width, 1, limits_)) return {};
  int reduction = field_.reduce ? 8 : 1;
  while (reduction > 1 &&
         (warp.crop.height < reduction * warp.height || warp.crop.width < reduction * warp.width))
    reduction /= 2;
  return {reduction, MakeTaps(warp, nearest(), reduction).Footprint()};
}

Result<Array> Transformer::ApplyWarp(const Array& image, const std::optional<PartialImage>& partial,
                                     const std::optional<Array>& room, std::size_t& next) const {
  const Shape& whole = partial ? partial->shape : image.shape();
  if (whole.size() < 2 || whole.size() > 3 || image.size() == 0) {
    return Fault{Reason::kShape,
                 fmt::format("has the shape {}, but its transforms need an image", ToString(whole)),
                 "[H, W] or [H, W, C]", ToString(whole)};
  }
  const auto planned = PlanWarp(whole, next);
  if (!planned.ok()) return planned.fault();
  const Warp& warp = planned.value();
  const auto pixel = static_cast<int>(SizeOf(image.dtype()) * (whole.size() == 3 ? whole[2] : 1));
  if (auto fault = CheckImageSize(warp.window.height, warp.window.width, pixel, limits_))
    return *fault;
  if (warp.pads) return CropWithPadding(image, warp.crop);

  const WarpTaps taps =
      MakeTaps(warp, nearest() || image.dtype() == DType::kBool, partial ? partial->reduction : 1);
  const Region region = partial ? partial->region : Region{0, 0, whole[0], whole[1]};
  if (!IsRgb(image)) return Resample(image, region, taps);
  const Finish finish = FuseTail(chain_, next);
  const DType dtype = finish.dtype;
  const Shape shape = finish.chw ? Shape{3, warp.window.height, warp.window.width}
                                 : Shape{warp.window.height, warp.window.width, 3};
  const bool in_place = next == chain_.size() && room && room->dtype() == dtype &&
                        room->bytes().size() == ByteSize(dtype, shape);
  Array out = in_place ? room->View(dtype, shape) : Array(dtype, shape);
  ResampleRgb(image, region, taps, finish, out);
  return out;
}

Result<Array> Transformer::Apply(const Array& input, const std::optional<PartialImage>& partial,
                                 const std::optional<Array>& room) const {
  if (input.dtype() == DType::kText || IsComplex(input.dtype())) {
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but its transforms need real numbers", Name(input.dtype()))};
  }
  const bool safe = partial || (input.dtype() == DType::kUint8 && NoLevelCanFail(input.shape()));
  // A value that would fail must do so whether or not this epoch's crop happens to hold it.
  if (!safe && std::ranges::any_of(chain_, CropsAtRandom)) {
    if (auto fault = TryValueSteps(input)) return *fault;
  }
  Result<Array> array = input;
  for (std::size_t next = 0; next < chain_.size() && array.ok();) {
    const Array current = array.value();
    const ValueStep* step = chain_[next].step->by_value();
    if (step == nullptr || (IsRgb(current) && current.size() > 0 && step->prefers_fused_pass())) {
      array = ApplyWarp(current, next == 0 ? partial : std::nullopt, room, next);
    } else {
      array = step->Apply(current);
      ++next;
    }
  }
  if (auto fault =
          array.ok() && keep_finite_ && !safe ? FindNonFinite(array.value()) : std::nullopt)
    return *fault;
  return array;
}

}  // namespace sureload
