#include "tools/command/preview/sample_drawing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "loader/checks/scan.h"
#include "loader/spec/roles.h"
#include "loader/transforms/boxes.h"
#include "tools/command/report/bitmap.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kPanelSide = 384;
constexpr std::size_t kMostPanels = 12;

// The images in a field, whose views and files have axes in front.
std::vector<Array> ImagesIn(const Field& field, const Array& array) {
  const std::size_t leading =
      (field.views ? 1 : 0) + (!field.paths.empty() && field.join == Join::kStack ? 1 : 0);
  const Shape& whole = array.shape();
  if (array.size() == 0 || IsText(array.dtype()) || IsComplex(array.dtype()) ||
      whole.size() < leading + 2 || whole.size() > leading + 3 || HoldsRows(field) ||
      !field.rows_of.empty() || !field.matrix.empty())
    return {};
  const Shape shape(whole.begin() + static_cast<std::ptrdiff_t>(leading), whole.end());
  constexpr std::int64_t kWidestTable = 15;
  if (!HasPlace(field) && std::min(shape[0], shape[1]) <= kWidestTable) return {};
  std::vector<Array> images;
  const std::size_t size = ByteSize(array.dtype(), shape).value();
  for (std::size_t at = 0; at < array.bytes().size() && images.size() < kMostPanels; at += size)
    images.push_back(array.View(array.dtype(), shape, at));
  return images;
}

bool HoldsLabels(const Field& field, const Array& image) {
  constexpr double kMostLabels = 1000;
  return (field.role == Role::kMask || field.color == Color::kStored) &&
         image.shape().size() == 2 && IsInteger(image.dtype()) && Measure(image).max < kMostLabels;
}

// Zero stays clear, and each other label has a colour of its own.
void Tint(Bitmap& bitmap, const Array& mask) {
  constexpr std::array<Rgb, 8> kColors = {{{255, 255, 255},
                                           {230, 25, 75},
                                           {60, 200, 75},
                                           {0, 130, 255},
                                           {255, 225, 25},
                                           {240, 50, 230},
                                           {70, 240, 240},
                                           {245, 130, 48}}};
  for (std::int64_t i = 0; i < std::ssize(bitmap.pixels); ++i) {
    const auto label = static_cast<std::int64_t>(NumberAt(mask, bitmap.PlaceIn(mask, i)));
    const Rgb& color = kColors.at(label == 255 || label < 0 ? 0 : 1 + (label + 6) % 7);
    for (int c = 0; c < 3 && label != 0; ++c)
      bitmap.pixels[i][c] = (bitmap.pixels[i][c] + color[c]) / 2;
  }
}

std::string Panel(const Bitmap& bitmap, const std::string& shapes, const std::string& caption) {
  return fmt::format(
      R"svg(<figure><svg viewBox="0 0 {0} {1}" role="img" aria-label="{4}"><image width="{0}" height="{1}" href="data:image/png;base64,{2}"/>{3}</svg><figcaption>{4}</figcaption></figure>)svg",
      bitmap.width, bitmap.height, Base64(bitmap.Encode()), shapes, EscapeHtml(caption));
}

std::string Polygon(const Matrix& to_panel, const std::vector<Point>& corners,
                    const std::string& label) {
  std::string points;
  for (const Point corner : corners)
    points += fmt::format("{:.1f},{:.1f} ", to_panel(corner).x, to_panel(corner).y);
  const Point start = to_panel(corners[0]);
  return fmt::format(R"(<polygon points="{}"/><text x="{:.1f}" y="{:.1f}">{}</text>)", points,
                     start.x + 3, start.y + 12, EscapeHtml(label));
}

class SampleDrawer {
 public:
  SampleDrawer(const Spec& spec, const std::vector<Array>& values)
      : spec_(spec), values_(values), frame_(Augmentation(spec).frame) {}

  [[nodiscard]] std::string Draw() const {
    std::string panels;
    std::string words;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const Field& field = spec_.fields[i];
      const std::vector<Array> images = ImagesIn(field, values_[i]);
      for (const Array& image : images) panels += DrawImagePanel(i, image, images.size() == 1);
      if (images.empty())
        words +=
            fmt::format("<li><b>{}</b> {}</li>", EscapeHtml(field.name), EscapeHtml(InWords(i)));
    }
    return fmt::format(R"(<div class="panels">{}{}</div><ul>{}</ul>)", panels, DrawFromAbove(),
                       words);
  }

 private:
  [[nodiscard]] std::string InWords(std::size_t index) const {
    const Array& array = values_[index];
    if (array.dtype() == DType::kText) return std::string(array.text().substr(0, 200));
    constexpr std::size_t kMostNumbers = 8;
    if (array.size() == 0 || array.size() > kMostNumbers || IsText(array.dtype()))
      return fmt::format("{} {}", Name(array.dtype()), ToString(array.shape()));
    std::vector<std::string> numbers;
    for (std::int64_t i = 0; std::cmp_less(i, array.size()); ++i)
      numbers.push_back(Named(spec_.fields[index].classes, NumberAt(array, i)));
    return fmt::format("{}", fmt::join(numbers, ", "));
  }

  static std::string Named(const std::vector<std::string>& names, double value) {
    const bool listed =
        value >= 0 && value < static_cast<double>(names.size()) && value == std::floor(value);
    return listed ? names[static_cast<std::size_t>(value)] : fmt::format("{:g}", value);
  }

  // From a field of its rows, or else from its first column that is no coordinate.
  [[nodiscard]] std::string LabelOf(std::size_t index, std::int64_t row) const {
    const Field& field = spec_.fields[index];
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (spec_.fields[i].rows_of == field.name && values_[i].shape().size() == 1)
        return Named(spec_.fields[i].names, NumberAt(values_[i], row));
    }
    const std::vector<std::int64_t> used = CoordinateColumns(field);
    const std::int64_t width = values_[index].shape()[1];
    for (std::int64_t column = 0; column < width; ++column) {
      if (std::ranges::count(used, column) == 0)
        return Named(field.names, NumberAt(values_[index], row * width + column));
    }
    return "";
  }

  // The coordinates of each row of a field with a role.
  [[nodiscard]] std::vector<std::vector<double>> RowsOf(std::size_t index) const {
    const Array& array = values_[index];
    std::vector<std::int64_t> columns = CoordinateColumns(spec_.fields[index]);
    if (const auto& visibility = spec_.fields[index].coordinates.visibility)
      columns.push_back(*visibility);
    std::vector<std::vector<double>> rows;
    for (std::int64_t at = 0; std::cmp_less(at, array.size()); at += array.shape().back()) {
      std::vector<double>& row = rows.emplace_back();
      for (const std::int64_t column : columns) row.push_back(NumberAt(array, at + column));
    }
    return rows;
  }

  [[nodiscard]] std::string Annotations(const Array& image, const Bitmap& bitmap) const {
    const Box bounds{0, 0, static_cast<double>(image.shape()[1]),
                     static_cast<double>(image.shape()[0])};
    const Matrix shares =
        Matrix::Stretch(static_cast<double>(bitmap.width), static_cast<double>(bitmap.height));
    const Matrix pixels = Matrix::Stretch(1 / bounds.right, 1 / bounds.bottom).Then(shares);
    std::string shapes;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const Field& field = spec_.fields[i];
      for (std::int64_t row = 0; field.role == Role::kBoxes && row < values_[i].shape()[0]; ++row) {
        const auto corners =
            BoxNotation(field, BoxFormatOf(spec_, field)).Read(values_[i], row, bounds).corners();
        shapes += Polygon(pixels, {corners.begin(), corners.end()}, LabelOf(i, row));
      }
      if (field.role != Role::kKeypoints) continue;
      for (const std::vector<double>& row : RowsOf(i)) {
        const Point at = (field.coordinates.normalized == true ? shares : pixels)({row[0], row[1]});
        if (row.size() == 2 || row[2] != 0)
          shapes += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"/>)", at.x, at.y);
      }
    }
    return shapes;
  }

  [[nodiscard]] std::string DrawImagePanel(std::size_t index, const Array& image,
                                           bool alone) const {
    const Field& field = spec_.fields[index];
    Bitmap bitmap = Bitmap::Of(image, kPanelSide, kPanelSide);
    std::string caption = fmt::format("{}: {}", field.name, ToString(image.shape()));
    if (HoldsLabels(field, image)) {
      // A mask shows best over the first photo.
      std::ranges::fill(bitmap.pixels, Rgb{});
      for (std::size_t i = 0; i < values_.size() && alone; ++i) {
        const std::vector<Array> photos = ImagesIn(spec_.fields[i], values_[i]);
        if (photos.size() != 1 || HoldsLabels(spec_.fields[i], photos[0])) continue;
        bitmap = Bitmap::Of(photos[0], kPanelSide, kPanelSide);
        caption += ", over " + spec_.fields[i].name;
        break;
      }
      Tint(bitmap, image);
    }
    if (field.color == Color::kBgr) {
      for (Rgb& pixel : bitmap.pixels) std::swap(pixel[0], pixel[2]);
    }
    return Panel(bitmap, index == frame_ ? Annotations(image, bitmap) : "", caption);
  }

  // A few far points should not shrink all else.
  static Matrix FitFromAbove(const std::vector<std::vector<double>>& rows) {
    std::array<Extent, 2> extents;
    for (int axis = 0; axis < 2; ++axis) {
      std::vector<double> places;
      for (const std::vector<double>& row : rows) {
        if (std::isfinite(row[axis])) places.push_back(row[axis]);
      }
      std::ranges::sort(places);
      const std::size_t stray = places.size() / 500;
      extents.at(axis) =
          places.empty() ? Extent{0, 0} : Extent{places[stray], places[places.size() - 1 - stray]};
    }
    const auto [x, y] = extents;
    const double scale = 0.9 * kPanelSide / std::max({x.max - x.min, y.max - y.min, 1e-9});
    return Matrix::Shift(-(x.min + x.max) / 2, -(y.min + y.max) / 2)
        .Then({scale, 0, kPanelSide / 2.0, 0, -scale, kPanelSide / 2.0});
  }

  [[nodiscard]] std::string DrawFromAbove() const {
    std::vector<std::vector<double>> all;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (LiesIn3d(spec_.fields[i])) std::ranges::move(RowsOf(i), std::back_inserter(all));
    }
    if (all.empty()) return "";
    const Matrix to_panel = FitFromAbove(all);
    Bitmap bitmap{kPanelSide, kPanelSide};
    std::ranges::fill(bitmap.pixels, Rgb{20, 24, 29});
    for (const std::vector<double>& row : all) {
      const auto [x, y] = to_panel({row[0], row[1]});
      if (row.size() == 3 && std::fabs(x) + std::fabs(y) < 1e6)
        bitmap.Paint(std::llround(y), std::llround(x), 1, 1, {200, 215, 230});
    }
    std::string shapes;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (spec_.fields[i].role != Role::kBoxes3d) continue;
      std::int64_t index = 0;
      for (const std::vector<double>& box : RowsOf(i)) {
        const double cosine = std::cos(box[6]);
        const double sine = std::sin(box[6]);
        const Matrix placed = Matrix::Stretch(box[3] / 2, box[4] / 2)
                                  .Then({cosine, -sine, box[0], sine, cosine, box[1]});
        // The stroke to the middle shows the heading.
        shapes += Polygon(placed.Then(to_panel),
                          {{1, -1}, {1, 0}, {0, 0}, {1, 0}, {1, 1}, {-1, 1}, {-1, -1}},
                          LabelOf(i, index++));
      }
    }
    return Panel(
        bitmap, shapes,
        fmt::format("From above, {:.3g} across: x to the right, y up", kPanelSide / to_panel.xx));
  }

  const Spec& spec_;
  const std::vector<Array>& values_;
  std::optional<std::size_t> frame_;
};

}  // namespace

std::string DrawSample(const Spec& spec, const std::vector<Array>& values) {
  return SampleDrawer(spec, values).Draw();
}

std::string EscapeHtml(std::string_view text) {
  std::string escaped;
  for (const char c : PrintableLine(text))
    escaped += std::string_view("&<>\"'").find(c) == std::string_view::npos
                   ? std::string(1, c)
                   : fmt::format("&#{};", int{c});
  return escaped;
}

}  // namespace sureload
