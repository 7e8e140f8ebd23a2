#include "loader/pipeline/role_votes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/policy/vote.h"
#include "values/elements.h"
#include "values/names.h"

namespace sureload {
namespace {

// The user has said nothing of what it holds, and it is made from the data.
bool IsUnexplained(const Field& field) {
  return !field.role && field.rows_of.empty() && field.matrix.empty() && field.class_of.empty();
}

bool DropsRows(const Policy& policy, const Field& field) {
  return std::ranges::any_of(policy.rules, [&](const Rule& rule) {
    return rule.action == Action::kDropRows && (rule.field.empty() || rule.field == field.name);
  });
}

// As the pairs of super-resolution are.
bool AreScaledCopies(Sides a, Sides b) {
  if (a.height < b.height) std::swap(a, b);
  const std::int64_t factor = a.height / b.height;
  return factor > 1 && a == Sides{b.height * factor, b.width * factor};
}

// `normalize` divides integers by their type's maximum, and takes floats as they are.
std::string FindWrongUnits(const Chain& chain, DType decoded) {
  bool integers = IsInteger(decoded);
  bool rescaled = false;
  for (const Link& link : chain) {
    const ValueStep* step = link.step->by_value();
    if (link.type == &kNormalizeStep) {
      const double mean = step->Undo(0, 0);
      if (integers && std::fabs(mean) > 1 && step->Undo(1, 0) - mean > 1)
        return "`normalize` divides its integers by their type's maximum first, but the mean is "
               "over 1; put `{cast: float32}` before it, to keep their units";
      if (!integers && !rescaled && decoded == DType::kUint8 && step->Undo(1, 0) < 1)
        return "`cast` leaves its values from 0 to 255, but `normalize` is for 0 to 1; remove the "
               "cast, or put `{scale: 1}` after it if that is meant";
      return "";
    }
    if (step == nullptr) continue;
    rescaled |= link.type == &kScaleStep || link.type == &kLutStep;
    integers =
        !step->gives_floats() && (integers || link.type == &kCastStep) && link.type != &kLutStep;
  }
  return "";
}

}  // namespace

RoleVotes::RoleVotes(Dataset& dataset) : dataset_(dataset), fields_(dataset.spec.fields) {
  for (const Field& field : fields_) {
    evidence_.emplace_back(field);
    columns_.emplace_back(dataset.spec, field);
  }
}

bool RoleVotes::wanted() const {
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (!FirstMove(ChainAt(i)).empty() || (fields_.size() > 1 && MayLoseRows(i))) return true;
  }
  return !dataset_.spec.augment.empty();
}

void RoleVotes::Add(const Sample& sample) {
  std::int64_t longest_side = 0;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const std::optional<Layout>& layout = sample.fields[i].decoded;
    if (layout && !layout->shape.empty() && !FirstMove(ChainAt(i)).empty())
      longest_side = std::max(longest_side, std::ranges::max(layout->shape));
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    evidence_[i].Add(sample.fields[i], longest_side);
    if (const auto& annotation = sample.fields[i].annotation) columns_[i].Add(*annotation);
  }
}

bool RoleVotes::IsTable(std::size_t index) const {
  const Field& field = fields_[index];
  const FieldEvidence& evidence = evidence_[index];
  if (field.role || field.color == Color::kStored) return false;
  if (field.format == Format::kTable) return true;
  const auto beside_picture = [&] {
    return std::ranges::any_of(
        picture_files_, [&](std::size_t other) { return !evidence.HasSizeOf(evidence_[other]); });
  };
  if (evidence.IsGroupsOfPoints()) return beside_picture();
  return evidence.IsNarrow() && (field.format == Format::kJson || !field.value.empty() ||
                                 evidence.IsFloat() || evidence.RowsVary() || beside_picture());
}

void RoleVotes::SortFields() {
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (evidence_[i].IsPictureFile()) picture_files_.push_back(i);
    if (MayLoseRows(i)) losers_of_rows_.push_back(i);
  }
  std::vector<std::size_t> shown;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (HoldsPixels(fields_[i]) || evidence_[i].IsPictureFile() ||
        ((fields_[i].color == Color::kStored || !FirstMove(ChainAt(i)).empty()) && !IsTable(i)))
      shown.push_back(i);
  }
  std::map<std::string, std::size_t> kinds;
  first_alike_.resize(fields_.size());
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = fields_[i];
    const auto has_its_size = [&](std::size_t other) {
      return evidence_[i].HasSizeOf(evidence_[other]);
    };
    is_picture_.push_back(IsUnexplained(field) ? std::ranges::binary_search(shown, i) ||
                                                     std::ranges::any_of(shown, has_its_size)
                                               : HoldsPixels(field));
    if (!IsPicture(i)) continue;
    if (!first_photo_ && !IsLabels(i)) first_photo_ = i;
    std::string kind = fmt::format("{} {} {} {}", field.role ? Spell(*field.role) : "", IsLabels(i),
                                   field.views.value_or(0), fmt::join(field.transform, "\n"));
    for (std::size_t voter = 0; voter < evidence_[i].voters(); ++voter) {
      const Sides sides = evidence_[i].SidesIn(voter).value_or(Sides{-1});
      kind += fmt::format(" {}x{}", sides.height, sides.width);
    }
    first_alike_[i] = kinds.try_emplace(std::move(kind), i).first->second;
    if (first_alike_[i] != i && i != dataset_.augmentation.frame) continue;
    distinct_pictures_.push_back(i);
    if (!FirstMove(ChainAt(i)).empty() || !FirstRandomMove(ChainAt(i)).empty())
      moved_pictures_.push_back(i);
  }
}

bool RoleVotes::IsLabels(std::size_t index) const {
  return HoldsLabels(fields_[index]) ||
         (!fields_[index].role && evidence_[index].HasFewValues() && IsPicture(index));
}

bool RoleVotes::MayLoseRows(std::size_t index) const {
  const Field& field = fields_[index];
  if (HoldsPixels(field) || field.role == Role::kKeypoints || !field.rows_of.empty()) return false;
  // Steps in 3D may also shuffle points.
  return DropsRows(dataset_.policy, field) || LosesRows(field, dataset_.augmentation) ||
         (field.role == Role::kPoints && dataset_.augmentation.in_3d);
}

bool RoleVotes::MustMoveWith(std::size_t index, std::size_t other) const {
  if (index == other || !IsPicture(index) || !IsPicture(other)) return false;
  const bool own_random = !FirstRandomMove(ChainAt(index)).empty();
  const bool others_random = !FirstRandomMove(ChainAt(other)).empty();
  if (!IsLabels(index)) return others_random && !fields_[index].role;
  if (own_random || others_random) return true;
  // Further photos may be cut as the user likes, as long as nothing is left to chance.
  return !first_photo_ || other == dataset_.augmentation.frame.value_or(*first_photo_);
}

std::optional<Sides> RoleVotes::SidesBeforeSteps(std::size_t index, std::size_t voter) const {
  const Augmentation& augmentation = dataset_.augmentation;
  const auto stored = evidence_[index].SidesIn(voter);
  if (!stored || !augmentation.Moves(fields_[index])) return stored;
  const auto frame = evidence_[augmentation.frame.value()].SidesIn(voter);
  return frame ? std::optional(AfterAugment(augmentation, *frame, *stored)) : std::nullopt;
}

bool RoleVotes::MovesWith(std::size_t index, std::size_t other) const {
  const auto [entry, fresh] =
      compared_moves_.try_emplace({first_alike_[index], first_alike_[other]});
  if (fresh) entry->second = CompareMoves(index, other);
  return entry->second;
}

bool RoleVotes::CompareMoves(std::size_t index, std::size_t other) const {
  const Chain& own = ChainAt(index);
  const Chain& others = ChainAt(other);
  const bool random = !FirstRandomMove(own).empty() || !FirstRandomMove(others).empty();
  const bool labels = IsLabels(index);
  if (HiddenMoves(own) != HiddenMoves(others) || (labels && !HiddenMoves(own).empty()) ||
      (labels && random && fields_[index].views != fields_[other].views))
    return false;
  // Two photos need only have the same steps, but labels must lie on their objects at their size.
  constexpr int kDraws = 32;
  std::int64_t tried = 0;
  std::int64_t alike = 0;
  for (std::size_t voter = 0; voter < evidence_[index].voters(); ++voter) {
    const auto others_sides = SidesBeforeSteps(other, voter);
    const auto own_sides = SidesBeforeSteps(index, voter);
    if (!others_sides) continue;
    const bool as_stored = own_sides && (labels || AreScaledCopies(*own_sides, *others_sides));
    // Steps that differ in their odds alone take many draws to tell apart.
    const int draws = ++tried == 1 ? 32 * kDraws : kDraws;
    if (MoveAlike(own, as_stored ? *own_sides : *others_sides, others, *others_sides,
                  random ? draws : 1)) {
      ++alike;
    } else if (!as_stored || own_sides == others_sides) {
      return false;
    }
  }
  return HasQuorum(alike, tried);
}

std::string RoleVotes::SuggestRole(std::size_t index) const {
  if (IsPicture(index))
    return IsLabels(index) && first_photo_ ? "`role: mask`" : "`role: image` or `role: mask`";
  for (std::size_t other = 0; other < fields_.size(); ++other) {
    const Shape own = evidence_[index].example();
    const Shape others = evidence_[other].example();
    if (HoldsRows(fields_[other]) && own.size() == 1 && !others.empty() && own[0] == others[0])
      return fmt::format("`rows_of: {}`", fields_[other].name);
  }
  return dataset_.augmentation.in_3d
             ? "`role: boxes3d`, `role: points`, another `role` or `rows_of`"
             : "`role: boxes`, `role: keypoints`, another `role` or `rows_of`";
}

std::string RoleVotes::FindScrambledRows(std::size_t index) const {
  const std::string_view step = FirstMove(ChainAt(index));
  if (step.empty() || !IsTable(index)) return "";
  return fmt::format(
      "it is a table, such as {}, and {} would move its rows and columns as if they were pixels; "
      "give it `role: boxes`, `role: keypoints` or `role: points`, and move such steps to "
      "`augment`; or, if it is a picture, give it `role: image`",
      ToString(evidence_[index].example()), step);
}

std::string RoleVotes::FindWrongAxes(std::size_t index) const {
  constexpr std::int64_t kMostChannels = 4;
  const Field& field = fields_[index];
  const Shape shape = evidence_[index].example();
  if (field.role || field.channels == ChannelAxis::kFirst || FirstMove(ChainAt(index)).empty() ||
      shape.size() != 3 || shape[0] > kMostChannels || shape[2] <= kMostChannels)
    return "";
  return fmt::format(
      "it is {}, and its steps take the last axis for the channels; give it `channels: first`, or "
      "`role: none` if that is right",
      ToString(shape));
}

std::string RoleVotes::FindUnturnedVectors(std::size_t index) const {
  const Field& field = fields_[index];
  const bool delivers_map =
      evidence_[index].HoldsVectors() &&
      std::ranges::any_of(fields_, [](const Field& other) { return !other.matrix.empty(); });
  const bool in_augment =
      dataset_.augmentation.Moves(field) && Reorients(dataset_.augmentation.chain) && !delivers_map;
  const bool in_own = Reorients(ChainAt(index)) && field.role != Role::kNone;
  if (!evidence_[index].HoldsVectors() || (!in_augment && !in_own)) return "";
  return fmt::format(
      "it is optical flow, whose vectors would keep their direction and length as its pixels move; "
      "have such steps in `augment`, add the field `warp: {{matrix: {}}}`, and turn the vectors by "
      "that",
      field.name);
}

std::string RoleVotes::FindMisreadValues(std::size_t index) const {
  const Field& field = fields_[index];
  const FieldEvidence& evidence = evidence_[index];
  const bool may_be_mask = field.role
                               ? field.role == Role::kMask
                               : picture_files_.size() > (evidence.IsPictureFile() ? 1U : 0U);
  if (evidence.HasPalette() && field.color == Color::kGray && may_be_mask)
    return "`color: gray` would give the brightness of its palette's colours, and not its ids; "
           "give it `color: stored`, or `role: image` if it is a picture";
  const auto dtype = evidence.dtype();
  const std::string units = dtype ? FindWrongUnits(ChainAt(index), *dtype) : "";
  return units.empty() ? columns_[index].FindMisreading() : units;
}

std::string RoleVotes::FindLostRows(std::size_t index) const {
  const Field& field = fields_[index];
  const bool may_follow =
      IsUnexplained(field) || (field.role == Role::kKeypoints && field.rows_of.empty());
  if (!may_follow || dataset_.plans[index].followed) return "";
  for (const std::size_t leader : losers_of_rows_) {
    // Of two fields that may both lose rows, the later one is to follow.
    if (leader == index || (leader > index && MayLoseRows(index) && !fields_[leader].role) ||
        !evidence_[index].HasRowsOf(evidence_[leader]) || evidence_[leader].IsPictureFile())
      continue;
    return fmt::format(
        "it has a row for each of {0}, but would keep those that {0} loses or moves; give it "
        "`rows_of: {0}`{1}",
        fields_[leader].name, field.role ? "" : ", or `role: none` if they are unrelated");
  }
  return "";
}

std::string RoleVotes::FindLackOfRole(std::size_t index) const {
  const Field& field = fields_[index];
  const bool linked = IsCocoColumn(dataset_.spec, field, "{labels}") ||
                      IsCocoColumn(dataset_.spec, field, "{iscrowd}");
  if (dataset_.spec.augment.empty() || !IsUnexplained(field) || linked ||
      !evidence_[index].IsArray())
    return "";
  return fmt::format(
      "`augment` would leave it behind; give it {}, or `role: none` if it is to stay as it is",
      SuggestRole(index));
}

std::string RoleVotes::FindLeftPicture(std::size_t index) const {
  if (!IsPicture(index)) return "";
  for (const std::size_t other : distinct_pictures_) {
    if (!MustMoveWith(index, other) || MovesWith(index, other)) continue;
    const std::string& name = fields_[other].name;
    if (!HiddenMoves(ChainAt(other)).empty() && IsLabels(index)) {
      return fmt::format(
          "it cannot follow {}, which {} also turns and shifts; use `color_jitter` there, and "
          "`affine` in `augment`; or give one of them `role: none` if they are unrelated",
          name, HiddenMoves(ChainAt(other))[0].dump());
    }
    return fmt::format(
        "it would not move with {0}, as their steps or sizes differ; {1}move the geometric steps "
        "to `augment`; or give it `role: none` if they are unrelated",
        name,
        fields_[index].role && fields_[other].role
            ? ""
            : fmt::format("give it {}, give {} its `role` too, and ", SuggestRole(index), name));
  }
  return "";
}

std::string RoleVotes::FindLeftRows(std::size_t index) const {
  const Field& field = fields_[index];
  const FieldEvidence& evidence = evidence_[index];
  const bool coco_boxes = IsCocoColumn(dataset_.spec, field, "{boxes}");
  if (!IsUnexplained(field) || !evidence.IsArray() || IsPicture(index) ||
      (!coco_boxes && dataset_.spec.samples_kind == SamplesKind::kCoco && !field.value.empty()))
    return "";
  for (const std::size_t other : moved_pictures_) {
    const std::string_view random = FirstRandomMove(ChainAt(other));
    const std::string_view step = random.empty() ? FirstMove(ChainAt(other)) : random;
    const auto only_resizes = [](const Link* link) {
      return link->type == &kResizeStep || link->step->geometric() == nullptr;
    };
    if (random.empty() && evidence.IsInShares() &&
        std::ranges::all_of(Flatten(ChainAt(other)), only_resizes))
      continue;
    if (!(coco_boxes || evidence.MayBeCoordinates(random.empty()))) continue;
    return fmt::format(
        "its values could be places in {0}, whose {1} would leave them behind; give it `role: "
        "boxes` or `role: keypoints`, give {0} `role: image`, and move the geometric steps to "
        "`augment`; or give it `role: none` if it is to stay as it is",
        fields_[other].name, step);
  }
  return "";
}

std::string RoleVotes::FindBlending(std::size_t index) const {
  const Field& field = fields_[index];
  if (field.role || field.color == Color::kStored || !Interpolates(ChainAt(index))) return "";
  const auto is_photo = [](const FieldEvidence& other) {
    return other.IsPictureFile() && other.dtype() == DType::kUint8 && !other.HasFewValues();
  };
  if (evidence_[index].HasHoles() && std::ranges::any_of(evidence_, is_photo))
    return "it has many zeros, as a depth map has where there was no reading, and its steps would "
           "blend them into its values; give it `role: mask`, or `role: image` if it is a picture";
  if (!evidence_[index].HasFewValues()) return "";
  return "it has a palette or few values, as a mask does, and its steps would blend them; give it "
         "`role: mask`, or `role: image` if it is a picture";
}

std::vector<Refusal> RoleVotes::Conclude() {
  SortFields();
  std::vector<Refusal> refusals;
  dataset_.ties.clear();
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    for (const auto find :
         {&RoleVotes::FindScrambledRows, &RoleVotes::FindMisreadValues, &RoleVotes::FindWrongAxes,
          &RoleVotes::FindUnturnedVectors, &RoleVotes::FindLostRows, &RoleVotes::FindLackOfRole,
          &RoleVotes::FindLeftPicture, &RoleVotes::FindLeftRows, &RoleVotes::FindBlending}) {
      std::string cause = (this->*find)(index);
      if (cause.empty()) continue;
      refusals.push_back({"fields." + fields_[index].name, std::move(cause)});
      break;
    }
    if (!IsLabels(index) || FirstMove(ChainAt(index)).empty()) continue;
    for (std::size_t other = 0; other < fields_.size(); ++other) {
      if (MustMoveWith(index, other) && MovesWith(index, other))
        dataset_.ties.emplace_back(other, index);
    }
  }
  return refusals;
}

}  // namespace sureload
