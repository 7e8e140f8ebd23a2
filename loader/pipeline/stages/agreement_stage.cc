#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codecs/pixels.h"
#include "loader/pipeline/stages/stages.h"
#include "loader/spec/own_moves.h"
#include "values/elements.h"

namespace sureload {
namespace {

// Unset for what is no image.
std::optional<Sides> SidesOf(const Field& field, const Part& part) {
  return IsText(part.dtype()) ? std::nullopt : StoredSides(field, part.shape());
}

// Whether one could be the other resized, give or take a pixel of the smaller and some cropping.
bool InProportion(Sides a, Sides b) {
  constexpr double kSlack = 0.02;
  const auto ratio = [](Sides sides) {
    return std::log(static_cast<double>(sides.height) / static_cast<double>(sides.width));
  };
  const auto least = static_cast<double>(std::min({a.height, a.width, b.height, b.width}));
  return std::fabs(ratio(a) - ratio(b)) <= std::max(kSlack, 1 / least);
}

bool SameAffine(const std::array<double, 12>& a, const std::array<double, 12>& b) {
  double voxel = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    voxel = std::max(voxel, i % 4 == 3 ? 0 : std::fabs(a.at(i)));
  for (std::size_t i = 0; i < a.size(); ++i) {
    // Headers hold float32, and tools convert to quaternions and back.
    if (std::fabs(a.at(i) - b.at(i)) > voxel * (i % 4 == 3 ? 0.1 : 0.002)) return false;
  }
  return true;
}

std::string SidesText(Sides sides) { return fmt::format("{} x {}", sides.height, sides.width); }

class Comparer {
 public:
  Comparer(const Dataset& dataset, Sample& sample, DecodedSample& decoded,
           std::span<FieldVerdict> verdicts)
      : dataset_(dataset),
        fields_(dataset.spec.fields),
        sample_(sample),
        decoded_(decoded.fields),
        verdicts_(verdicts) {}

  void Run() {
    for (const auto compare :
         {&Comparer::SettleOrientation, &Comparer::CompareWithAnnotation,
          &Comparer::CompareProportions, &Comparer::CompareAffines, &Comparer::CompareRate}) {
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        for (Part& part : decoded_[field].parts) {
          if (!verdicts_[field].rejected()) (this->*compare)(field, part);
        }
      }
    }
    for (const auto& [picture, labels] : dataset_.ties) CompareMoves(picture, labels);
  }

 private:
  // Either file may be the odd one, so the other's are read again too.
  void Disagree(std::size_t field, const Part& part, std::size_t other, const std::string& what,
                const std::string& setting) {
    const std::string remedy =
        setting.empty()
            ? fmt::format(
                  R"(add the rule {{"field": "{}", "reason": "shape", "action": "keep"}} to policy.rules)",
                  fields_[field].name)
            : setting;
    const Fault fault{.reason = Reason::kShape,
                      .message = fmt::format("{}; if that is meant, {}", what, remedy),
                      .remedy = remedy};
    verdicts_[field].Suspect(other, fault);
    verdicts_[field].Report(fault, part.file, {.keep = true});
  }

  [[nodiscard]] bool IsPhoto(std::size_t field) const {
    return fields_[field].role == Role::kImage ||
           (!fields_[field].role && !HoldsLabels(fields_[field]));
  }

  // COCO's boxes are drawn on the sample's first photo, and its annotations give that one's size.
  [[nodiscard]] std::optional<Sides> Annotated(std::size_t field, const Part& part) const {
    const auto is_boxes = [&](const Field& each) {
      return IsCocoColumn(dataset_.spec, each, "{boxes}");
    };
    if (dataset_.spec.samples_kind != SamplesKind::kCoco || !IsPhoto(field) ||
        std::ranges::none_of(fields_, is_boxes))
      return std::nullopt;
    const auto first =
        std::ranges::find_if(fields_, [](const Field& each) { return !each.path.empty(); });
    const std::size_t photo = dataset_.augmentation.frame.value_or(first - fields_.begin());
    if (field != photo || !(part.traits.picture || fields_[field].role)) return std::nullopt;
    const auto size = dataset_.index.AnnotatedSize(sample_.outcome.candidate.id);
    return size ? std::optional(Sides{size->first, size->second}) : std::nullopt;
  }

  void SettleOrientation(std::size_t field, Part& part) {
    const int orientation = part.traits.orientation;
    const auto stored = SidesOf(fields_[field], part);
    if (orientation == 1 || !dataset_.plans[field].weighs_exif || !IsPhoto(field) || !stored)
      return;
    std::optional<Sides> labelled = Annotated(field, part);
    for (std::size_t other = 0; other < fields_.size(); ++other) {
      if (!HoldsLabels(fields_[other]) || decoded_[other].parts.empty() || labelled) continue;
      const Part& mask = decoded_[other].parts[0];
      // A mask with the photo's own rotation is stored as the photo is.
      if (mask.traits.orientation == orientation && fields_[other].exif != Exif::kApply) return;
      labelled = SidesOf(fields_[other], mask);
    }
    // The orientations from 5 on swap the sides.
    const bool fits_stored = labelled && InProportion(*labelled, *stored);
    const bool fits_upright =
        labelled &&
        InProportion(*labelled, orientation >= 5 ? Sides{stored->width, stored->height} : *stored);
    if (fits_upright && !fits_stored) {
      part.array = Orient(part.array, orientation);
      sample_.fields[field].decoded = Layout{part.dtype(), part.shape()};
    } else if (fits_upright == fits_stored) {
      verdicts_[field].Report(
          Ambiguity(
              fmt::format(
                  "has the EXIF orientation {}, and no size shows which way up it was labelled",
                  orientation),
              "give the field `exif: apply` if it was upright, or else `exif: ignore`"),
          part.file, {.keep = true});
    }
  }

  void CompareWithAnnotation(std::size_t field, Part& part) {
    const auto annotated = Annotated(field, part);
    const auto own = SidesOf(fields_[field], part);
    if (annotated && own && annotated != own)
      Disagree(field, part, field,
               fmt::format("is {}, but its boxes were drawn on an image of {}", SidesText(*own),
                           SidesText(*annotated)),
               "");
  }

  // Among cameras of several proportions, a mask may be any one's.
  void CompareProportions(std::size_t field, Part& part) {
    const auto own =
        fields_[field].role == Role::kMask ? SidesOf(fields_[field], part) : std::nullopt;
    std::optional<std::pair<std::size_t, Sides>> misfit;
    for (std::size_t image = 0; image < fields_.size() && own; ++image) {
      if (fields_[image].role != Role::kImage) continue;
      if (verdicts_[image].rejected()) return;
      for (const Part& photo : decoded_[image].parts) {
        const auto sides = SidesOf(fields_[image], photo);
        if (!sides || InProportion(*own, *sides)) return;
        if (!misfit) misfit = {image, *sides};
      }
    }
    if (misfit)
      Disagree(field, part, misfit->first,
               fmt::format("is {}, which is not in proportion to the {} of {}", SidesText(*own),
                           SidesText(misfit->second), fields_[misfit->first].name),
               "");
  }

  // Volumes of one shape are used voxel by voxel. Those of another shape cannot be.
  void CompareAffines(std::size_t field, Part& part) {
    if (!part.traits.affine || fields_[field].role == Role::kNone) return;
    const auto grid = [](const Part& volume) {
      return std::span(volume.shape()).first(std::min<std::size_t>(volume.shape().size(), 3));
    };
    for (std::size_t other = 0; other <= field; ++other) {
      for (const Part& earlier : decoded_[other].parts) {
        if (&earlier == &part) return;
        const bool paired = std::ranges::equal(grid(part), grid(earlier));
        if (!earlier.traits.affine || fields_[other].role == Role::kNone || !paired ||
            SameAffine(*part.traits.affine, *earlier.traits.affine))
          continue;
        return Disagree(
            field, part, other,
            fmt::format("has another affine than {}, so their voxels lie in different places",
                        fields_[other].name),
            "give the field `role: none`");
      }
    }
  }

  void CompareRate(std::size_t field, Part& part) {
    const std::int64_t usual = dataset_.rates[field];
    if (usual == 0 || part.traits.rate == 0 || part.traits.rate == usual) return;
    Disagree(field, part, field,
             fmt::format("has {} frames a second, but the other samples have {}", part.traits.rate,
                         usual),
             "add a field with the same path and `key: rate`");
  }

  void CompareMoves(std::size_t picture, std::size_t labels) {
    constexpr int kDraws = 16;
    for (const std::size_t field : {picture, labels}) {
      if (decoded_[field].parts.empty() || verdicts_[field].rejected()) return;
    }
    const Part& part = decoded_[labels].parts[0];
    const auto own = SidesOf(fields_[labels], part);
    const auto other = SidesOf(fields_[picture], decoded_[picture].parts[0]);
    if (!own || !other || own == other) return;
    const auto augmented = [&](std::size_t field, Sides sides) {
      return dataset_.augmentation.Moves(fields_[field])
                 ? AfterAugment(dataset_.augmentation, *other, sides)
                 : sides;
    };
    if (!MoveAlike(dataset_.plans[labels].chain, augmented(labels, *own),
                   dataset_.plans[picture].chain, augmented(picture, *other), kDraws)) {
      Disagree(labels, part, picture,
               fmt::format("is {} and {} is {}, so their steps would cut them differently",
                           SidesText(*own), fields_[picture].name, SidesText(*other)),
               "give both a `role`, and move those steps to `augment`");
    }
  }

  const Dataset& dataset_;
  const std::vector<Field>& fields_;
  Sample& sample_;
  std::vector<DecodedField>& decoded_;
  std::span<FieldVerdict> verdicts_;
};

}  // namespace

void AgreementStage(const Dataset& dataset, Sample& sample, DecodedSample& decoded,
                    std::span<FieldVerdict> verdicts) {
  Comparer(dataset, sample, decoded, verdicts).Run();
}

}  // namespace sureload
