#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <variant>
#include <vector>

#include "sureload/array.h"

// The steps of a field's `transform`, with torchvision's meanings. docs/transforms.md has details.

namespace sureload {

namespace transform {

struct Resize {
  /// With no width, the shorter side becomes `height` and the aspect is kept.
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct Crop {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct CenterCrop {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct RandomCrop {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct RandomResizedCrop {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::array<double, 2> scale = {0.08, 1};
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
};

struct Hflip {
  double probability = 0.5;
};

struct Normalize {
  /// One value, or one for each channel.
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> std = {0.229, 0.224, 0.225};
};

struct Scale {
  double factor = 1;
};

struct Lut {
  std::map<std::int64_t, double> table;
};

struct Columns {
  std::vector<std::int64_t> indices;
};

struct Cast {
  DType dtype = DType::kFloat32;
};

struct Chw {};

}  // namespace transform

using Transform = std::variant<transform::Resize, transform::Crop, transform::CenterCrop,
                               transform::RandomCrop, transform::RandomResizedCrop,
                               transform::Hflip, transform::Normalize, transform::Scale,
                               transform::Lut, transform::Columns, transform::Cast, transform::Chw>;

}  // namespace sureload
