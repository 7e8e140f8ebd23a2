#include "loader/spec/own_moves.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "loader/transforms/transformer.h"

namespace sureload {
namespace {

bool MovesPixels(const Step& step) { return step.geometric() != nullptr || step.moves_at_random(); }

// The corners of what the steps leave, as places in the source, in shares of its sides.
std::optional<std::array<Point, 4>> CornersShown(const Chain& chain, Sides sides,
                                                 std::uint64_t key) {
  Motion motion(sides.height, sides.width);
  for (auto [step, random] : DrawSteps(chain, key)) {
    if (step->geometric() != nullptr && step->geometric()->AddTo(motion, random))
      return std::nullopt;
  }
  const auto box = [](std::int64_t height, std::int64_t width) {
    return Box{0, 0, static_cast<double>(width), static_cast<double>(height)};
  };
  const Box source = box(sides.height, sides.width);
  std::array<Point, 4> corners = box(motion.height(), motion.width()).corners();
  std::ranges::transform(
      corners, corners.begin(),
      motion.map().Inverse().Then(Matrix::Stretch(1 / source.right, 1 / source.bottom)));
  return corners;
}

}  // namespace

std::optional<Sides> StoredSides(const Field& field, const Shape& shape) {
  if (FindNoImage(shape)) return std::nullopt;
  const std::size_t first = field.channels == ChannelAxis::kFirst ? shape.size() - 2 : 0;
  return Sides{shape[first], shape[first + 1]};
}

std::string_view FirstMove(const Chain& chain) {
  for (const Link* link : Flatten(chain)) {
    if (MovesPixels(*link->step)) return link->type->name;
  }
  return {};
}

std::string_view FirstRandomMove(const Chain& chain) {
  for (const Link& link : chain) {
    const bool optional = link.step->group() != nullptr && AnyStep({link}, MovesPixels);
    if (optional || link.step->moves_at_random()) return link.type->name;
  }
  return {};
}

std::vector<SpecJson> HiddenMoves(const Chain& chain) {
  const auto hides = [](const Step& step) {
    return step.on_pixels() != nullptr && step.moves_at_random();
  };
  std::vector<SpecJson> written;
  for (const Link& link : chain) {
    if (AnyStep({link}, hides)) written.push_back(Describe(link));
  }
  return written;
}

bool MoveAlike(const Chain& first, Sides first_sides, const Chain& second, Sides second_sides,
               int draws) {
  // Images of different sizes round their crops differently.
  const double pixels = first_sides == second_sides ? 0.6 : 2;
  const double slack_x =
      pixels / static_cast<double>(std::min(first_sides.width, second_sides.width));
  const double slack_y =
      pixels / static_cast<double>(std::min(first_sides.height, second_sides.height));
  const auto near = [&](Point a, Point b) {
    return std::fabs(a.x - b.x) <= slack_x && std::fabs(a.y - b.y) <= slack_y;
  };
  for (int draw = 0; draw < draws; ++draw) {
    const std::uint64_t key = RandomKey(Stream::kLearning, 0, {draw});
    const auto own = CornersShown(first, first_sides, key);
    const auto other = CornersShown(second, second_sides, key);
    // An image that is too small for its steps is rejected for that.
    if (own && other && !std::ranges::equal(*own, *other, near)) return false;
  }
  return true;
}

Sides AfterAugment(const Augmentation& augmentation, Sides frame, Sides own) {
  const auto motion = augmentation.Foresee(0, {frame.height, frame.width}, {own.height, own.width});
  return motion ? Sides{motion->height(), motion->width()} : own;
}

bool Reorients(const Chain& chain) {
  return std::ranges::any_of(Flatten(chain), [](const Link* link) {
    const GeometricStep* step = link->step->geometric();
    return step != nullptr &&
           (step->resamples() || link->type == &kHflipStep || link->type == &kVflipStep);
  });
}

bool Interpolates(const Chain& chain) {
  return AnyStep(chain, [](const Step& step) {
    if (step.geometric() == nullptr || !step.geometric()->resamples()) return false;
    Motion motion(1, 1);
    Random unused(0);
    std::ignore = step.geometric()->AddTo(motion, unused);
    return motion.interpolation() != Interpolation::kNearest;
  });
}

std::vector<Refusal> FindLeftCoordinates(const Spec& spec, const Augmentation& augmentation) {
  std::vector<Refusal> refusals;
  for (std::size_t i = 0; i < spec.fields.size(); ++i) {
    const Field& image = spec.fields[i];
    const Chain chain = ChainOf(image);
    for (const Field& rows : spec.fields) {
      if (!HoldsRows(rows) || LiesIn3d(rows) || image.role == Role::kNone) continue;
      // Only the first image has to stay where the coordinates are. The others may be cut freely.
      std::string_view step = FirstRandomMove(chain);
      for (const Link* link :
           augmentation.frame == i ? Flatten(chain) : std::vector<const Link*>()) {
        const bool harmless = link->type == &kResizeStep && rows.coordinates.normalized == true;
        if (step.empty() && MovesPixels(*link->step) && !harmless) step = link->type->name;
      }
      if (step.empty()) continue;
      refusals.push_back({fmt::format("fields.{}.transform", image.name),
                          fmt::format("{} would leave {} behind; {}", step, rows.name,
                                      HiddenMoves(chain).empty()
                                          ? "put it in `augment`"
                                          : "it also turns and shifts the image, so use "
                                            "`color_jitter` here, and `affine` in `augment`")});
      break;
    }
  }
  return refusals;
}

}  // namespace sureload
