#include "loader/transforms/transformer.h"

#include <fmt/core.h>

#include <algorithm>

#include "loader/checks/value_rules.h"
#include "loader/spec/transform_syntax.h"
#include "loader/transforms/resample.h"
#include "loader/transforms/value_steps.h"
#include "loader/values/elements.h"

namespace sureload {
namespace {

using namespace transform;

bool CropsAtRandom(const Transform& step) {
  return std::holds_alternative<RandomCrop>(step) ||
         std::holds_alternative<RandomResizedCrop>(step);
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

// Takes over a `normalize` and a `chw` that follow the warp. Returns the type of the result.
DType FuseTail(std::span<const Transform> steps, std::size_t& next, Finish& finish) {
  DType dtype = DType::kUint8;
  const auto* normalize = next < steps.size() ? std::get_if<Normalize>(&steps[next]) : nullptr;
  const std::size_t channels =
      normalize != nullptr ? std::max(normalize->mean.size(), normalize->std.size()) : 0;
  if (channels == 1 || channels == 3) {
    for (std::size_t c = 0; c < 3; ++c)
      std::tie(finish.factor.at(c), finish.offset.at(c)) = NormalizeChannel(*normalize, dtype, c);
    dtype = DType::kFloat32;
    ++next;
  }
  finish.chw = next < steps.size() && std::holds_alternative<Chw>(steps[next]);
  next += finish.chw ? 1 : 0;
  return dtype;
}

bool IsRgb(const Array& image) {
  return image.dtype() == DType::kUint8 && image.shape().size() == 3 && image.shape()[2] == 3;
}

}  // namespace

std::optional<Fault> Transformer::TryValueSteps(const Array& input) const {
  Result<Array> array = input;
  for (const Transform& step : field_.transform) {
    array = ApplyValueStep(step, array.value());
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

JpegRequest Transformer::Request(const Shape& shape) const {
  std::size_t next = 0;
  const auto planned = PlanWarp(field_.transform, next, shape[0], shape[1], key_);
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
  const auto planned = PlanWarp(field_.transform, next, whole[0], whole[1], key_);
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
  Finish finish;
  const DType dtype = FuseTail(field_.transform, next, finish);
  const Shape shape = finish.chw ? Shape{3, warp.window.height, warp.window.width}
                                 : Shape{warp.window.height, warp.window.width, 3};
  const bool in_place = next == field_.transform.size() && room && room->dtype() == dtype &&
                        room->bytes().size() == ByteSize(dtype, shape);
  Array out = in_place ? room->View(dtype, shape) : Array(dtype, shape);
  ResampleRgb(image, region, taps, finish, out);
  return out;
}

Result<Array> Transformer::Apply(const Array& input, const std::optional<PartialImage>& partial,
                                 const std::optional<Array>& room) const {
  const std::vector<Transform>& steps = field_.transform;
  if (input.dtype() == DType::kText || IsComplex(input.dtype())) {
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but its transforms need real numbers", Name(input.dtype()))};
  }
  const bool safe = partial || (input.dtype() == DType::kUint8 && NoLevelCanFail(input.shape()));
  // A value that would fail must do so whether or not this epoch's crop happens to hold it.
  if (!safe && std::ranges::any_of(steps, CropsAtRandom)) {
    if (auto fault = TryValueSteps(input)) return *fault;
  }
  Result<Array> array = input;
  for (std::size_t next = 0; next < steps.size() && array.ok();) {
    const Array current = array.value();
    // With nothing to move, the fast path still normalises and lays out in one pass.
    const auto* normalize = std::get_if<Normalize>(&steps[next]);
    const bool fusable =
        IsRgb(current) && current.size() > 0 && normalize != nullptr && normalize->mean.size() == 3;
    array = IsGeometric(steps[next]) || fusable
                ? ApplyWarp(current, next == 0 ? partial : std::nullopt, room, next)
                : ApplyValueStep(steps[next++], current);
  }
  if (auto fault =
          array.ok() && keep_finite_ && !safe ? FindNonFinite(array.value()) : std::nullopt)
    return *fault;
  return array;
}

}  // namespace sureload
