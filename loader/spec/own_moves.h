#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "loader/spec/roles.h"

// Whether the steps in a field's own `transform` leave other fields behind.

namespace sureload {

struct Sides {
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Sides&) const = default;
};

/// Of an image as the field stores it. Unset for a shape that no image has.
std::optional<Sides> StoredSides(const Field& field, const Shape& shape);

/// The name of the first step that moves pixels, or of the first that does so at random, as
/// RandAugment does too. Empty if there is none.
std::string_view FirstMove(const Chain& chain);
std::string_view FirstRandomMove(const Chain& chain);

/// The steps on colours that also turn the image, as they are written.
std::vector<SpecJson> HiddenMoves(const Chain& chain);

/// Whether both chains show the same part of their images in the same way, for so many samples'
/// draws. The images may differ in size, before and after.
bool MoveAlike(const Chain& first, Sides first_sides, const Chain& second, Sides second_sides,
               int draws);

/// The size in which `augment` leaves an image, for some draw.
Sides AfterAugment(const Augmentation& augmentation, Sides frame, Sides own);

/// Whether it may flip, turn or stretch an image, rather than only cut or pad it.
bool Reorients(const Chain& chain);

/// Whether it would give pixels values that lie between those of their neighbours.
bool Interpolates(const Chain& chain);

/// For each image whose own steps would leave boxes or keypoints behind.
std::vector<Refusal> FindLeftCoordinates(const Spec& spec, const Augmentation& augmentation);

}  // namespace sureload
