#include "loader/samples/coco.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "codecs/formats/json_tree.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// Takes each image and annotation as it is parsed, since the whole document would take gigabytes.
class CocoReader {
 public:
  using Json = nlohmann::json;

  explicit CocoReader(const std::string& path) : path_(path) {}

  void Take(const std::string& list, const Json& row) {
    if (list == "images") AddImage(row);
    if (list == "annotations") AddAnnotation(row);
  }

  Table Finish(std::vector<Refusal>& omissions) {
    if (images_.empty()) Fail(R"(it has no "images", so these are no COCO annotations)");
    Table table{.source = path_,
                .columns = {{"file_name"},
                            {"image_id"},
                            {"boxes"},
                            {"labels"},
                            {"iscrowd"},
                            {std::string(kCocoHeight)},
                            {std::string(kCocoWidth)}},
                .rows = images_.size()};
    for (const auto& [id, name, height, width] : images_) {
      const auto node = objects_.extract(id);
      const Objects objects = node ? node.mapped() : Objects();
      const std::int64_t count = std::ssize(objects.labels);
      table.columns[0].Add({name.empty() ? CellKind::kAbsent : CellKind::kText, name});
      table.columns[1].Add({CellKind::kUntyped, id});
      table.columns[2].Add({CellKind::kArray, Packed(objects.boxes, {count, 4})});
      table.columns[3].Add(
          objects.labelled ? Cell{CellKind::kArray, Packed(objects.labels, {count})} : Cell{});
      table.columns[4].Add({CellKind::kArray, Packed(objects.crowds, {count})});
      table.columns[5].Add({height.empty() ? CellKind::kAbsent : CellKind::kUntyped, height});
      table.columns[6].Add({width.empty() ? CellKind::kAbsent : CellKind::kUntyped, width});
    }
    if (!objects_.empty()) {
      const auto first =
          std::ranges::min_element(objects_, {}, [](const auto& entry) { return entry.first; });
      omissions.push_back(
          {"samples",
           fmt::format(
               "{} has annotations for {} that it does not list, such as the image_id \"{}\"; mend "
               "their ids, or add `listing: found` to leave them out",
               path_, Count(std::ssize(objects_), "image"), PrintableLine(first->first))});
    }
    return table;
  }

  [[noreturn]] void Fail(std::string_view cause) const {
    throw SpecError(fmt::format("{}: {}", path_, cause));
  }

 private:
  struct Image {
    std::string id;
    std::string name;
    std::string height;
    std::string width;
  };
  struct Objects {
    std::vector<float> boxes;
    std::vector<std::int64_t> labels;
    std::vector<std::int64_t> crowds;
    bool labelled = true;
  };

  template <typename T>
  static std::string Packed(const std::vector<T>& values, const Shape& shape) {
    const Array array(DTypeOf<T>(), shape);
    std::ranges::copy(values, array.values<T>().begin());
    return PackArray(array);
  }

  static std::string TextOf(const Json& object, const char* key) {
    const auto value = object.find(key);
    if (value == object.end() || value->is_null() || IsBrokenString(*value)) return "";
    // Data frames write the id 7 as 7.0, and an absent one as NaN.
    if (value->is_number_float() && std::isnan(value->get<double>())) return "";
    if (value->is_number_float()) return fmt::format("{:.17g}", value->get<double>());
    return value->is_string() ? value->get<std::string>() : DumpJson(*value);
  }

  static float NumberIn(const Json& value) {
    if (value.is_number()) return value.get<float>();
    return value.is_string() ? ParseNumber(value.get<std::string>()).value_or(NAN) : NAN;
  }

  void AddImage(const Json& image) {
    const std::string id = TextOf(image, "id");
    if (id.empty() || !ids_.insert(id).second)
      Fail(fmt::format("images[{}] needs an \"id\" that no other image has", images_.size()));
    images_.push_back(
        {id, TextOf(image, "file_name"), TextOf(image, "height"), TextOf(image, "width")});
  }

  // What one annotation lacks costs its sample alone: a box becomes NaN, and the labels absent.
  void AddAnnotation(const Json& annotation) {
    Objects& objects = objects_[TextOf(annotation, "image_id")];
    const Json box = annotation.value("bbox", Json());
    const bool whole = box.is_array() && box.size() == 4;
    for (int i = 0; i < 4; ++i) objects.boxes.push_back(whole ? NumberIn(box[i]) : NAN);
    const auto label = ParseInteger(TextOf(annotation, "category_id"));
    objects.labelled &= label.has_value();
    objects.labels.push_back(label.value_or(0));
    objects.crowds.push_back(ListsWord("1 true", TextOf(annotation, "iscrowd")) ? 1 : 0);
  }

  const std::string& path_;
  std::vector<Image> images_;
  std::unordered_set<std::string> ids_;
  std::unordered_map<std::string, Objects> objects_;
};

}  // namespace

Table ReadCoco(const std::string& path, const std::string& encoding,
               std::vector<Refusal>& omissions) {
  const std::string text = ReadTextFile(path, "file of COCO annotations", encoding);
  CocoReader reader(path);
  const auto rest = ParseJson(text, std::bind_front(&CocoReader::Take, &reader));
  if (!rest.ok()) reader.Fail(fmt::format("this is no whole JSON: {}", rest.fault().message));
  return reader.Finish(omissions);
}

}  // namespace sureload
