#include "loader/spec/roles.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "loader/transforms/transformer.h"

namespace sureload {
namespace {

bool IsGeometric(const Step& step) { return step.geometric() != nullptr; }

// So that a step in a field's own `transform` does not repeat the draw of its twin here.
std::uint64_t AugmentKey(std::uint64_t key) { return RandomKey(Stream::kTransform, key, {-1}); }

void ValidateCoordinates(const Field& field, const Scope& scope) {
  const auto& [format, normalized, columns, visibility, mirrored] = field.coordinates;
  const bool keypoints = field.role == Role::kKeypoints;
  scope.Require(!format || field.role == Role::kBoxes, "coordinates.format",
                "goes only with `role: boxes`");
  scope.Require(normalized != true || keypoints || field.role == Role::kBoxes,
                "coordinates.normalized", "goes only with `role: boxes` or `keypoints`");
  scope.Require(keypoints || (!visibility && mirrored.empty()), "coordinates",
                "`visibility` and `mirrored` go only with `role: keypoints`");
  scope.Require(columns.empty() || HoldsRows(field), "coordinates.columns",
                "goes only with `role: boxes`, `keypoints`, `points` or `boxes3d`");
  if (!HoldsRows(field)) return;
  std::vector<std::int64_t> used = CoordinateColumns(field);
  const std::size_t usual = CoordinateColumns({.role = field.role}).size();
  scope.Require(used.size() == usual || (field.role == Role::kBoxes3d && used.size() == 9),
                "coordinates.columns",
                fmt::format("`role: {}` has {} of them", Spell(field.role.value()), usual));
  if (visibility) used.push_back(*visibility);
  scope.Require(
      std::ranges::min(used) >= 0 && std::set(used.begin(), used.end()).size() == used.size(),
      "coordinates", "its columns count from 0, and must differ");
  const std::set places(mirrored.begin(), mirrored.end());
  scope.Require(places.empty() || (places.size() == mirrored.size() && *places.begin() == 0 &&
                                   *places.rbegin() == std::ssize(places) - 1),
                "coordinates.mirrored", "must list each keypoint once, counted from 0");
}

void ValidateLinks(const Spec& spec, const Field& field, const Scope& scope) {
  if (field.rows_of.empty() && field.matrix.empty()) return;
  std::vector<std::string_view> names;
  for (const Field& other : spec.fields) names.push_back(other.name);
  const auto named = [&](std::string_view key, const std::string& name) -> const Field& {
    const auto index = FindField(spec, name);
    scope.Require(index.has_value(), key,
                  fmt::format("there is no field \"{}\"; {}", name, Suggest(name, names)));
    return spec.fields[index.value()];
  };
  if (!field.rows_of.empty()) {
    const Field& leader = named("rows_of", field.rows_of);
    scope.Require(
        !HoldsPixels(leader) && leader.role != Role::kKeypoints && leader.rows_of.empty(),
        "rows_of",
        "must name a field of rows, such as one with `role: boxes`, `points` or `boxes3d`");
    scope.Require(!field.role || field.role == Role::kKeypoints, "rows_of",
                  "goes with no role but `keypoints`");
  }
  if (field.matrix.empty()) return;
  scope.Require(HasPlace(named("matrix", field.matrix)), "matrix",
                "must name a field that has a `role`");
  scope.Require(!field.role && field.rows_of.empty() && !field.check.shape &&
                    field.channels == ChannelAxis::kLast,
                "matrix", "takes no role, rows_of, channels or shape");
}

void ValidateRole(const Field& field, const Augmentation& augmentation, const Scope& scope) {
  const Chain chain = ChainOf(field);
  if (HoldsRows(field) || !field.rows_of.empty()) {
    const auto for_images = [](const Step& step) { return step.by_value() == nullptr; };
    scope.Require(!AnyStep(chain, for_images), "transform",
                  "has a step for images, which would scramble these rows; steps that move them go "
                  "in `augment`");
    scope.Require(field.paths.empty() || field.join == Join::kConcat, "paths",
                  "rows from several files need `join: concat`");
    scope.Require(field.channels == ChannelAxis::kLast, "channels", "goes only with images");
  }
  scope.Require(!HoldsRows(field) || LiesIn3d(field) || augmentation.frame, "role",
                "needs its image's size, so some field must have `role: image`");
  scope.Require(!HasPlace(field) || field.pages != kAllPages, "role",
                "does not go with `pages: all`, whose first axis is the page");
  const auto on_colors = [](const Step& step) {
    return step.on_pixels() != nullptr && !step.on_pixels()->takes_any_image();
  };
  scope.Require(field.color != Color::kBgr || !AnyStep(chain, on_colors), "color",
                "steps on colours need rgb; end them with {columns: [2, 1, 0]} to get bgr");
  if (!field.views) return;
  scope.Require(*field.views >= 1 && *field.views <= 64, "views", "must be from 1 to 64");
  scope.Require(
      !chain.empty() && field.join == Join::kStack, "views",
      "are draws of the field's own `transform`, so they need one, and no `join: concat`");
}

bool MayPad(const Step& step) { return IsGeometric(step) && step.geometric()->may_pad(); }

// Whether the step is a crop that fits within even the smallest result of a resize before it.
bool CropsWithinResize(const Chain& chain, std::size_t index) {
  const bool crops = chain[index].type == &kCropStep || chain[index].type == &kCenterCropStep;
  if (!crops || index == 0 || chain[index - 1].type != &kResizeStep) return false;
  Motion motion(1, 1);
  Random unused(0);
  for (const std::size_t each : {index - 1, index})
    std::ignore = chain[each].step->geometric()->AddTo(motion, unused);
  const Region shown = motion.Shown();
  return shown.height == motion.height() && shown.width == motion.width();
}

// Padding comes before a lut, which must not then blame the file for it.
void ValidateBackground(const Field& field, const Augmentation& augmentation, const Scope& scope) {
  bool padded = HoldsPixels(field) && AnyStep(augmentation.chain, MayPad);
  const Chain chain = ChainOf(field);
  for (std::size_t i = 0; i < chain.size(); ++i) {
    padded |= AnyStep({chain[i]}, MayPad) && !CropsWithinResize(chain, i);
    const ValueStep* step = chain[i].step->by_value();
    if (step == nullptr) continue;
    scope.Require(
        !padded || !step->Refuses(field.background), "transform",
        fmt::format("the field may be padded with its `background` before the lut, so the lut "
                    "needs the key {}; or set `background` to a key that it has",
                    field.background));
    // These change the padding's value.
    if (chain[i].type == &kLutStep || step->gives_floats()) return;
  }
}

}  // namespace

std::optional<std::size_t> FindField(const Spec& spec, const std::string& name) {
  const auto found = std::ranges::find(spec.fields, name, &Field::name);
  return found == spec.fields.end() ? std::nullopt
                                    : std::optional<std::size_t>(found - spec.fields.begin());
}

bool IsCocoColumn(const Spec& spec, const Field& field, std::string_view column) {
  return spec.samples_kind == SamplesKind::kCoco && field.value == column;
}

BoxFormat BoxFormatOf(const Spec& spec, const Field& field) {
  const bool from_coco = IsCocoColumn(spec, field, "{boxes}");
  return field.coordinates.format.value_or(from_coco ? BoxFormat::kXywh : BoxFormat::kXyxy);
}

Augmentation::Augmentation(const Spec& spec)
    : chain(AugmentOf(spec)),
      in_2d(AnyStep(chain, IsGeometric)),
      in_3d(AnyStep(chain, [](const Step& step) { return step.spatial() != nullptr; })) {
  for (const Role role : {Role::kImage, Role::kMask}) {
    const auto found = std::ranges::find(spec.fields, std::optional(role), &Field::role);
    if (!frame && found != spec.fields.end()) frame = found - spec.fields.begin();
  }
}

Result<Motion> Augmentation::DrawMotion(std::uint64_t key, std::int64_t height,
                                        std::int64_t width) const {
  Motion motion(height, width);
  for (auto [step, random] : DrawSteps(chain, AugmentKey(key))) {
    if (auto fault = IsGeometric(*step) ? step->geometric()->AddTo(motion, random) : std::nullopt)
      return *fault;
  }
  return motion;
}

std::optional<Motion> Augmentation::Foresee(std::uint64_t key, const Shape& frame_shape,
                                            const Shape& image) const {
  if (FindNoImage(frame_shape)) return std::nullopt;
  const Result<Motion> motion = DrawMotion(key, frame_shape[0], frame_shape[1]);
  return motion.ok() ? std::optional(motion.value().For(image[0], image[1])) : std::nullopt;
}

Scene Augmentation::DrawScene(std::uint64_t key) const {
  Scene scene;
  for (auto [step, random] : DrawSteps(chain, AugmentKey(key))) {
    if (step->spatial() != nullptr) step->spatial()->AddTo(scene, random);
  }
  return scene;
}

void ValidateRoles(const Spec& spec) {
  const Augmentation augmentation(spec);
  const Scope top{spec.origin, ""};
  ValidateAugment(augmentation.chain, top);
  top.Require(!augmentation.in_2d || augmentation.frame, "augment",
              "has steps in 2D, but no field has `role: image` or `mask`");
  top.Require(!augmentation.in_3d || std::ranges::any_of(spec.fields, LiesIn3d), "augment",
              "has steps in 3D, but no field has `role: points` or `boxes3d`");
  ValidateEachField(spec, [&](const Field& field, const Scope& scope) {
    ValidateCoordinates(field, scope);
    ValidateLinks(spec, field, scope);
    ValidateRole(field, augmentation, scope);
    if (!spec.origin.logged) ValidateBackground(field, augmentation, scope);
  });
}

bool LosesRows(const Field& field, const Augmentation& augmentation) {
  if (field.role == Role::kBoxes) return augmentation.in_2d;
  bool loses = false;
  for (const Link* link :
       LiesIn3d(field) ? Flatten(augmentation.chain) : std::vector<const Link*>()) {
    if (const SpatialStep* step = link->step->spatial())
      loses =
          (loses || step->drops_rows()) && !(step->counts_points() && field.role == Role::kPoints);
  }
  return loses;
}

std::vector<Refusal> FindStackedRows(const Spec& spec, const Augmentation& augmentation) {
  std::vector<Refusal> refusals;
  for (const Field& field : spec.fields) {
    const Field& leader =
        field.rows_of.empty() ? field : spec.fields[FindField(spec, field.rows_of).value()];
    if (field.collate.value_or(Collate::kStack) == Collate::kStack &&
        LosesRows(leader, augmentation))
      refusals.push_back(
          {"fields." + field.name,
           "`augment` may drop some of its rows, so it needs `collate: pad`, `concat` or `list`"});
  }
  return refusals;
}

}  // namespace sureload
