#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "loader/pipeline/stages/join_parts.h"
#include "loader/pipeline/stages/stages.h"
#include "loader/transforms/boxes.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

Array ChannelsLast(const Array& planes) {
  const Shape& shape = planes.shape();
  Array out(planes.dtype(), {shape[1], shape[2], shape[0]});
  VisitScalar(planes.dtype(), [&]<typename T>(T) {
    const T* from = Scalars<T>(planes).data();
    const std::span<T> to = Scalars<T>(out);
    for (std::size_t c = 0, channels = shape[0]; c < channels; ++c) {
      for (std::size_t i = c; i < to.size(); i += channels) to[i] = *from++;
    }
  });
  return out;
}

std::optional<Fault> FindUnfitPixels(const Field& field, const Part& part) {
  const Shape& shape = part.shape();
  if (IsText(part.dtype()) || IsComplex(part.dtype()))
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but an image needs real numbers", Name(part.dtype()))};
  if (auto fault = FindNoImage(shape)) return fault;
  constexpr std::int64_t kMostChannels = 4;
  if (field.channels == ChannelAxis::kLast && shape.size() == 3 && shape[0] <= kMostChannels &&
      shape[2] > kMostChannels)
    return WrongShape(part.array, "an image is [H, W, C]; for [C, H, W], add `channels: first`");
  return std::nullopt;
}

class Augmenter {
 public:
  Augmenter(const Dataset& dataset, CheckedSample& checked, std::uint64_t key,
            std::span<FieldVerdict> verdicts)
      : spec_(dataset.spec),
        plans_(dataset.plans),
        augmentation_(dataset.augmentation),
        key_(key),
        verdicts_(verdicts),
        fields_(spec_.fields.size()) {
    for (CheckedField& field : checked.fields) fields_[field.index] = &field;
  }

  void Run() {
    ForEach(
        [](const Field& field) {
          return HoldsPixels(field) || field.channels == ChannelAxis::kFirst;
        },
        &Augmenter::CheckPixels);
    if (augmentation_.frame && fields_[*augmentation_.frame] != nullptr)
      DrawMotion(*augmentation_.frame);
    if (augmentation_.in_3d) scene_ = augmentation_.DrawScene(key_);
    ForEach([&](const Field& field) { return HoldsPixels(field) && augmentation_.in_2d; },
            &Augmenter::MovePixels);
    ForEach(
        [&](const Field& field) {
          return HoldsRows(field) || !field.rows_of.empty() || IsFollowed(field);
        },
        &Augmenter::JoinRows);
    ForEach([](const Field& field) { return !field.rows_of.empty(); }, &Augmenter::CountRows);
    ForEach([&](const Field& field) { return IsFollowed(field); }, &Augmenter::AlignRows);
    ForEach(HoldsRows, &Augmenter::MoveRows);
    ForEach([](const Field& field) { return !field.rows_of.empty(); }, &Augmenter::FollowsLeader);
    ForEach([](const Field& field) { return !field.matrix.empty(); }, &Augmenter::GiveMatrix);
  }

  [[nodiscard]] bool IsFollowed(const Field& field) const {
    return plans_[&field - spec_.fields.data()].followed;
  }

  [[nodiscard]] bool Dropped(const CheckedField& field) const {
    return fields_[field.index] == nullptr;
  }

 private:
  // A field drops out if `work` returns false: it was rejected, or one that it depends on was.
  template <typename Filter>
  void ForEach(Filter filter, bool (Augmenter::*work)(std::size_t)) {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      if (fields_[i] != nullptr && filter(spec_.fields[i]) && !(this->*work)(i))
        fields_[i] = nullptr;
    }
  }

  bool Refuse(std::size_t index, const Fault& fault, FieldVerdict::Culprit file = std::nullopt) {
    verdicts_[index].Report(fault, file);
    return false;
  }

  [[nodiscard]] const Array& ArrayOf(std::size_t index) const {
    return fields_[index]->parts[0].array;
  }

  void Set(std::size_t index, const Array& array) {
    fields_[index]->joined = FieldValue{array.dtype(), array.shape(), {array}};
    fields_[index]->parts = {{std::nullopt, array}};
  }

  bool CheckPixels(std::size_t index) {
    const Field& field = spec_.fields[index];
    for (Part& part : fields_[index]->parts) {
      if (const auto fault = FindUnfitPixels(field, part)) return Refuse(index, *fault, part.file);
      if (field.channels == ChannelAxis::kFirst && part.shape().size() == 3)
        part.array = ChannelsLast(part.array);
    }
    return true;
  }

  void DrawMotion(std::size_t frame) {
    const Part& part = fields_[frame]->parts[0];
    const Result<Motion> drawn = augmentation_.DrawMotion(key_, part.shape()[0], part.shape()[1]);
    drawn.ok() ? void(motion_ = drawn.value()) : void(Refuse(frame, drawn.fault(), part.file));
  }

  bool MovePixels(std::size_t index) {
    if (!motion_) return false;
    for (Part& part : fields_[index]->parts)
      part.motion = motion_->For(part.shape()[0], part.shape()[1]);
    return true;
  }

  bool JoinRows(std::size_t index) {
    const Field& field = spec_.fields[index];
    CheckedField& checked = *fields_[index];
    const auto joined =
        checked.joined ? checked.joined : JoinParts(field, index, checked.parts, verdicts_[index]);
    if (!joined) return false;
    const Result<Array> rows =
        HoldsRows(field) ? AsCoordinates(field, joined->Whole()) : joined->Whole();
    if (!rows.ok()) return Refuse(index, rows.fault());
    if (!field.rows_of.empty() || IsFollowed(field)) {
      std::vector<bool>& left = rows_left_[index];
      for (const Part& part : checked.parts) {
        left.insert(left.end(), part.rows_left.begin(), part.rows_left.end());
        if (part.rows_left.empty() && !part.shape().empty())
          left.resize(left.size() + part.shape()[0], true);
      }
    }
    Set(index, rows.value());
    return true;
  }

  [[nodiscard]] std::size_t LeaderOf(std::size_t index) const {
    return FindField(spec_, spec_.fields[index].rows_of).value();
  }
  bool FollowsLeader(std::size_t index) { return fields_[LeaderOf(index)] != nullptr; }

  bool CountRows(std::size_t index) {
    if (!FollowsLeader(index)) return false;
    const std::size_t leader = LeaderOf(index);
    const std::int64_t rows = std::ssize(rows_left_[leader]);
    const Array& array = ArrayOf(index);
    if (!array.shape().empty() && std::ssize(rows_left_[index]) == rows && !IsText(array.dtype()))
      return true;
    const std::string need =
        fmt::format("{} has {}", spec_.fields[leader].name, Count(rows, "row"));
    const Fault fault =
        array.shape().empty() || IsText(array.dtype())
            ? WrongShape(array, need)
            : Fault{Reason::kShape, fmt::format("has {}, but {}",
                                                Count(std::ssize(rows_left_[index]), "row"), need)};
    verdicts_[index].Suspect(leader, fault);
    return Refuse(index, fault);
  }

  // A row that a repair took from one of the fields goes from all.
  bool AlignRows(std::size_t leader) {
    std::vector<std::size_t> group = {leader};
    std::vector<bool> shared = rows_left_[leader];
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      if (fields_[i] == nullptr || spec_.fields[i].rows_of != spec_.fields[leader].name) continue;
      group.push_back(i);
      std::transform(shared.begin(), shared.end(), rows_left_[i].begin(), shared.begin(),
                     std::logical_and());
    }
    for (const std::size_t i : group) {
      if (rows_left_[i] == shared) continue;
      RowList rows;
      for (std::int64_t row = 0, place = 0; row < std::ssize(shared);
           place += rows_left_[i][row++] ? 1 : 0) {
        if (shared[row]) rows.push_back(place);
      }
      Set(i, TakeRows(ArrayOf(i), rows));
    }
    return true;
  }

  void SetWithFollowers(std::size_t index, const MovedRows& moved) {
    Set(index, moved.array);
    for (std::size_t i = 0; i < fields_.size() && moved.rows; ++i) {
      if (fields_[i] != nullptr && spec_.fields[i].rows_of == spec_.fields[index].name)
        Set(i, TakeRows(ArrayOf(i), *moved.rows));
    }
  }

  bool Settle(std::size_t index, const std::optional<BadRows>& bad) {
    if (!bad) return true;
    const Action action =
        verdicts_[index].Report(bad->fault, std::nullopt, {.keep = true, .drop_rows = true}).action;
    if (action == Action::kDropRows)
      SetWithFollowers(index, {TakeRows(ArrayOf(index), bad->others), bad->others});
    return !Rejects(action);
  }

  bool MoveRows(std::size_t index) {
    const Field& field = spec_.fields[index];
    if (field.role == Role::kBoxes3d && !Settle(index, FindBadBoxes3d(ArrayOf(index), field)))
      return false;
    if (LiesIn3d(field)) {
      if (!augmentation_.in_3d) return true;
      const Result<MovedRows> moved = scene_.Apply(ArrayOf(index), field);
      if (!moved.ok()) return Refuse(index, moved.fault());
      SetWithFollowers(index, moved.value());
      return true;
    }
    if (!motion_) return false;
    if (!field.coordinates.normalized && LooksNormalized(ArrayOf(index), field)) {
      const Fault doubt =
          Ambiguity("has only coordinates from 0 to 1, which would be taken for pixels",
                    "give the field `coordinates: {normalized: true}` if they are shares of the "
                    "image's sides, or else `{normalized: false}`");
      if (Rejects(verdicts_[index].Report(doubt, std::nullopt, {.keep = true}).action))
        return false;
    }
    if (field.role == Role::kKeypoints) {
      if (augmentation_.in_2d) Set(index, MoveKeypoints(ArrayOf(index), field, *motion_));
      return true;
    }
    const BoxNotation notation(field, BoxFormatOf(spec_, field));
    if (!Settle(index, FindBadBoxes(ArrayOf(index), notation, motion_->frames()[0].bounds)))
      return false;
    if (augmentation_.in_2d) SetWithFollowers(index, MoveBoxes(ArrayOf(index), notation, *motion_));
    return true;
  }

  bool GiveMatrix(std::size_t index) {
    const std::size_t target = FindField(spec_, spec_.fields[index].matrix).value();
    if (fields_[target] == nullptr) return false;
    const Field& field = spec_.fields[target];
    std::vector<double> values = scene_.AsMatrix();
    Shape shape = {4, 4};
    if (!LiesIn3d(field)) {
      values.clear();
      shape = {3, 3};
      for (const Part& part : fields_[target]->parts) {
        const std::optional<Motion>& motion = HoldsPixels(field) ? part.motion : motion_;
        const Matrix m = motion ? motion->map() : Matrix();
        values.insert(values.end(), {m.xx, m.xy, m.dx, m.yx, m.yy, m.dy, 0, 0, 1});
      }
      if (HoldsPixels(field) && !field.paths.empty())
        shape.insert(shape.begin(), std::ssize(values) / 9);
    }
    const Array matrix(DType::kFloat32, shape);
    std::ranges::copy(values, matrix.values<float>().begin());
    Set(index, matrix);
    return true;
  }

  const Spec& spec_;
  const std::vector<FieldPlan>& plans_;
  const Augmentation& augmentation_;
  std::uint64_t key_;
  std::span<FieldVerdict> verdicts_;
  // By index, and null for those that have dropped out.
  std::vector<CheckedField*> fields_;
  // As Part::rows_left, for whole fields that lead or follow.
  std::map<std::size_t, std::vector<bool>> rows_left_;
  std::optional<Motion> motion_;
  Scene scene_;
};

}  // namespace

CheckedSample AugmentStage(const Dataset& dataset, CheckedSample checked, std::uint64_t key,
                           std::span<FieldVerdict> verdicts) {
  Augmenter augmenter(dataset, checked, key, verdicts);
  augmenter.Run();
  std::erase_if(checked.fields, std::bind_front(&Augmenter::Dropped, &augmenter));
  return checked;
}

}  // namespace sureload
