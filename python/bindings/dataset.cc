#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/pipeline/admission.h"
#include "loader/pipeline/engine.h"
#include "loader/pipeline/sample_stream.h"
#include "loader/samples/windows.h"
#include "loader/spec/describe.h"
#include "loader/spec/implied.h"
#include "loader/spec/parse.h"
#include "loader/spec/validate.h"
#include "loader/syntax/yaml_node.h"
#include "os/fork.h"
#include "python/bindings/convert.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload::python {
namespace {

// `columns` maps each name to its cells, which are pairs of a CellKind and text or an array.
Table ToTable(const nb::dict& columns, std::size_t rows, bool listed) {
  Table table{.source = "samples", .rows = rows, .backslash_separates = !listed};
  for (const auto [name, cells] : columns) {
    Column& column = table.columns.emplace_back(Column{ToText(name)});
    for (const nb::handle cell : cells) {
      const auto kind = static_cast<CellKind>(nb::cast<int>(cell[0]));
      column.Add({kind, kind == CellKind::kArray ? PackArray(Borrow(cell[1])) : ToText(cell[1])});
    }
  }
  return table;
}

std::shared_ptr<Dataset> Resolve(const Spec& spec, const std::optional<nb::dict>& columns,
                                 std::size_t rows, bool listed, std::shared_ptr<Mapping> map) {
  DatasetOptions options{.measure = true, .map = std::move(map)};
  if (columns) options.rows = ToTable(*columns, rows, listed);
  std::shared_ptr<Dataset> dataset;
  WithoutGil([&] {
    dataset = std::make_shared<Dataset>(spec, std::move(options));
    Admit(*dataset);
  });
  return dataset;
}

// Loads samples one at a time, for sureload.Dataset.
class Fetcher {
 public:
  explicit Fetcher(std::shared_ptr<Dataset> dataset) : dataset_(std::move(dataset)) {}

  // Learns what `fill` needs, once. Returns shards' damage, and the files that were recovered.
  nb::list Prepare() {
    Learner learner(*dataset_, loader_.Get(*dataset_, 1), false);
    Await([&] { return learner.Advance(kLongestPoll); });
    learner.RequireNoDoubt();
    std::vector<Finding> findings = dataset_->ShardFindings();
    StopAtFail(findings);
    for (const Try& tried : learner.recoveries())
      findings.insert(findings.end(), tried.findings.begin(), tried.findings.end());
    return ToPython(findings);
  }

  // Returns the fields, the findings, the rejections and the counts of reads.
  nb::tuple Fetch(std::int64_t id, std::uint64_t key) {
    SampleStream stream(*dataset_, loader_.Get(*dataset_, 1), SampleStream::Keep::kValues);
    stream.Push({0, id}, key);
    std::optional<Sample> sample;
    Await([&] { return (sample = stream.Pop(kLongestPoll)).has_value(); });
    nb::dict fields;
    for (std::size_t i = 0; sample->passed() && i < sample->fields.size(); ++i) {
      fields[ToPython(dataset_->spec.fields[i].name)] =
          ToPython(sample->fields[i].value.value().Whole());
    }
    return nb::make_tuple(fields, ToPython(sample->outcome.findings),
                          ToPython(sample->outcome.rejections), ToPython(sample->outcome.reads));
  }

 private:
  std::shared_ptr<Dataset> dataset_;
  PerProcess<SampleLoader> loader_;
};

// Numbers stay text, which the spec's parser takes as well.
nb::object PlainValue(const Node& node) {
  if (node.is_null()) return nb::none();
  if (node.is_list()) {
    nb::list items;
    for (const Node& item : node.Items()) items.append(PlainValue(item));
    return items;
  }
  if (!node.is_map()) return ToPython(node.Text());
  nb::dict entries;
  for (const auto& [key, value] : node.Entries()) {
    // The guard reads this one flag in Python.
    const bool flag = key == "finite" && !value.is_map();
    entries[ToPython(key)] = flag ? nb::bool_(value.Bool()) : PlainValue(value);
  }
  return entries;
}

}  // namespace

void BindDataset(nb::module_& module) {
  nb::class_<Spec>(module, "Spec")
      .def_static("from_file", [](nb::handle path) { return Spec::FromFile(ToText(path)); })
      .def_static("from_json",
                  [](nb::handle text, nb::handle folder) {
                    return Spec::FromYaml(ToText(text), ToText(folder));
                  })
      .def("override_policy",
           [](Spec& spec, nb::handle text) { OverridePolicy(ToText(text), spec.policy); })
      .def("is_on_s3", [](const Spec& spec) { return spec.root.starts_with("s3://"); })
      .def("to_json",
           [](Spec spec) {
             AddImpliedKeys(spec);
             return ToPython(JsonLine(Describe(spec)));
           })
      .def("set_table",
           [](Spec& spec, nb::handle path) {
             spec.samples = ToText(path);
             spec.samples_kind = SamplesKind::kTable;
           })
      .def("wanted_columns", [](const Spec& spec) { return ToPython(Placeholders(spec).plain); })
      .def("offset_columns", [](const Spec& spec) { return ToPython(Placeholders(spec).offsets); });

  nb::class_<Dataset>(module, "Dataset")
      .def_static("resolve", Resolve, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
                  nb::arg().none())
      .def("__len__", [](const Dataset& dataset) { return dataset.index.size(); })
      .def("name",
           [](const Dataset& dataset, std::int64_t id) { return ToPython(dataset.index.Name(id)); })
      .def("paths", [](const Dataset& dataset,
                       std::int64_t id) { return ToPython(dataset.index.Files(id)); })
      .def("has_transforms",
           [](const Dataset& dataset) {
             return !dataset.spec.augment.empty() ||
                    std::ranges::any_of(dataset.plans,
                                        [](const FieldPlan& plan) { return !plan.chain.empty(); });
           })
      .def("has_weights", [](const Dataset& dataset) { return dataset.index.odds() != nullptr; })
      .def("fields",
           [](const Dataset& dataset) {
             nb::list names;
             for (const Field& field : dataset.spec.fields) names.append(ToPython(field.name));
             return names;
           })
      .def("notes", [](const Dataset& dataset) { return ToPython(dataset.Notes()); })
      .def("warnings", [](const Dataset& dataset) { return ToPython(dataset.Warnings()); })
      .def("take_file_warnings",
           [](const Dataset& dataset) { return ToPython(dataset.TakeWarnings()); })
      .def("classes", [](const Dataset& dataset) {
        nb::dict classes;
        for (const auto& [field, names] : ClassesOf(dataset))
          classes[ToPython(field)] = ToPython(names);
        return classes;
      });

  nb::class_<Fetcher>(module, "Fetcher")
      .def(nb::init<std::shared_ptr<Dataset>>())
      .def("prepare", &Fetcher::Prepare)
      .def("fetch", &Fetcher::Fetch);

  module.def("read_yaml", [](nb::handle name, nb::handle text) {
    Origin origin{.file = "--" + ToText(name)};
    return PlainValue(Node::Parse(ToText(text), origin));
  });
  module.def("suggest", [](nb::handle word, const std::vector<std::string>& choices) {
    return ToPython(
        Suggest(ToText(word), std::vector<std::string_view>(choices.begin(), choices.end())));
  });
}

}  // namespace sureload::python
