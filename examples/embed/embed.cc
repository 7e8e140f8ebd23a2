// Loads one epoch of a spec with the fields `points`, `rgb` and `mask`. It adds a check of its own,
// two steps and a log callback.

#include <sureload/sureload.h>

#include <iostream>

namespace {

std::optional<sureload::Fault> RejectTinySweeps(const sureload::Array& points) {
  if (points.shape()[0] >= 100) return std::nullopt;
  return sureload::Fault{sureload::Reason::kCustom, "has too few points to train on"};
}

void Train(const char* spec_file) {
  sureload::Spec spec = sureload::Spec::FromFile(spec_file);
  for (sureload::Field& field : spec.fields) {
    if (field.name == "points") {
      field.check.custom.emplace_back(RejectTinySweeps);
      field.role = sureload::Role::kPoints;
    } else if (field.name == "rgb") {
      field.role = sureload::Role::kImage;
      field.transform = {"chw"};
    } else if (field.name == "mask") {
      field.role = sureload::Role::kMask;
    }
  }
  // Any step is written as in a spec. The roles have this one move the mask with its photo.
  spec.augment = {"{letterbox: [48, 96]}"};
  const auto alert = [](const sureload::Record& record) {
    std::cout << Name(record.event) << ' ' << record.path << ": " << record.fault.message << '\n';
  };
  sureload::Loader loader(spec, {.batch_size = 8, .shuffle = true, .on_record = alert});
  for (const sureload::Batch& batch : loader.Epoch(0)) {
    const std::span<const float> points = batch["points"].values<float>();
    std::cout << "step " << batch.step << ": " << points.size()
              << " values of points, and images of shape";
    for (const std::int64_t side : batch["rgb"].shape()) std::cout << ' ' << side;
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Train(argc > 1 ? argv[1] : "drive.yaml");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
