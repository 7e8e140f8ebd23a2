#include "tools/command/infer/role_draft.h"

#include <algorithm>
#include <cmath>

namespace sureload {

Lines DraftRoles(std::vector<FieldDraft>& drafts, const std::vector<bool>& sharing_size) {
  const auto photo = std::ranges::find(drafts, std::optional(Role::kImage), &FieldDraft::role);
  const bool has_photo = photo != drafts.end();
  bool has_pixels = has_photo;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    Lines& lines = drafts[i].lines;
    const std::optional<Role> role = drafts[i].role;
    if (role == Role::kImage) lines.emplace_back("role: image");
    if (role == Role::kPoints && has_photo)
      lines.emplace_back("role: points  # guess: its rows start with x, y, z");
    if (role == Role::kBoxes && has_photo) {
      lines.emplace_back("role: boxes  # guess: YOLO's rows of a class and a box");
      lines.emplace_back(R"(coordinates: {format: cxcywh, normalized: true, columns: "1..4"})");
      lines.push_back("# If photos with no objects have no file, add the rule {field: " +
                      drafts[i].name + ", reason: missing, action: fill, value: 0}");
    }
    if (role != Role::kMask) continue;
    const bool fits =
        !has_photo || sharing_size[i] || std::fabs(drafts[i].aspect / photo->aspect - 1) < 0.01;
    has_pixels |= fits;
    lines.emplace_back(fits ? "role: mask  # it moves with the image, and no step blends its values"
                            : "role: none  # guess: it has other proportions than the image, so "
                              "`augment` leaves it");
  }
  if (!has_pixels) return {};
  return {"",
          "# Steps here move all fields together, by their roles. They give all images one size.",
          "# augment: [{random_resized_crop: 224}, hflip]  # to evaluate: [{resize: 256}, "
          "{center_crop: 224}]"};
}

}  // namespace sureload
