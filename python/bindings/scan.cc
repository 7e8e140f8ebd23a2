#include "python/bindings/scan.h"

#include <cmath>

#include "python/bindings/dense_view.h"
#include "values/random.h"

namespace sureload::python {
namespace {

enum Form : std::uint8_t { kNone = 1, kNumber, kText, kList };

void AddNumber(PyObject* number, Extent& extent) {
  double value = 0;
  if (PyFloat_Check(number)) {
    value = PyFloat_AsDouble(number);
  } else {
    int beyond = 0;
    value = static_cast<double>(PyLong_AsLongAndOverflow(number, &beyond));
    if (beyond != 0) value = beyond * 0x1p63;
  }
  extent.Add(std::isfinite(value) ? Extent{value, value} : Extent{.non_finite = 1});
}

// Gives each leaf with the keys that lead to it.
struct Lister {
  using Place = nb::object;

  static Place Child(const Place& parent, nb::handle key, bool /*is_item*/) {
    return parent + nb::make_tuple(key);
  }
  void Leaf(const Place& place, nb::handle leaf) const { leaves[place] = leaf; }
  static void TooDeep(const Place& /*place*/) {}

  nb::dict leaves;
};

}  // namespace

nb::str Scan::NameOf(const Field& field) {
  return ToPython(field.id == 0 ? std::string_view("sample") : field.name);
}

Scan::Field& Scan::NewField(const Field& parent, const std::string& key) {
  return fields_.emplace_back(
      Field{parent.id == 0 ? key : parent.name + "." + key, fields_.size()});
}

Scan::Place Scan::Child(const Place& parent, nb::handle key, bool is_item) {
  Field& field = *parent.field;
  const std::uint64_t path = Mix(parent.path + 1) ^ static_cast<std::uint64_t>(nb::hash(key));
  if (is_item) {
    if (field.items == nullptr) field.items = &NewField(field, "*");
    return {field.items, path};
  }
  if (field.next >= field.children.size()) field.next = 0;
  if (field.children.empty() || !field.children[field.next].first.is(key)) {
    if (!field.places.is_valid()) field.places = nb::dict();
    field.next = nb::cast<std::size_t>(field.places.attr("setdefault")(key, field.children.size()));
    if (field.next == field.children.size())
      field.children.emplace_back(nb::borrow(key), &NewField(field, ToText(nb::str(key))));
  }
  return {field.children[field.next++].second, path};
}

// Returns what stands for the leaf's type and shape.
std::uint64_t Scan::MeasureLeaf(Field& field, nb::handle leaf) {
  const auto extent = [&]() -> Extent& {
    return field.extent ? *field.extent : field.extent.emplace();
  };
  PyObject* object = leaf.ptr();
  holds_none |= leaf.is_none();
  if (leaf.is_none()) return kNone;
  if (IsString(object)) return kText;
  if (IsNumber(object)) {
    AddNumber(object, extent());
    return kNumber;
  }
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    const Py_ssize_t size = Py_SIZE(object);
    const bool numbers = size > 0 && IsNumber(ItemOf(object, 0));
    Extent own;
    for (Py_ssize_t i = 0; numbers && i < size; ++i) AddNumber(ItemOf(object, i), own);
    if (numbers) extent().Add(own);
    return Mix(kList + (numbers ? 1 : 0)) + size;
  }
  std::optional<DenseView> view;
  if (leaf.type().is(types_.tensor)) {
    view = ViewTensor(types_, leaf);
  } else if (types_.IsPlainNumpy(leaf)) {
    view = ViewBuffer(leaf);
  }
  if (view) {
    extent().Add(Measure(view->dtype, view->bytes));
    return view->form;
  }
  const nb::object described = Call(types_.describe, leaf);
  const nb::object arrays = described[1];
  field.uninspected |= arrays.is_none();
  for (const nb::handle array : arrays.is_none() ? nb::tuple() : arrays)
    extent().Add(Measure(Borrow(array)));
  return nb::hash(described[0]);
}

void Scan::Leaf(const Place& place, nb::handle leaf) {
  // A sum, since the order of a dict's keys does not matter.
  sum_ += Mix(Mix(place.path) + MeasureLeaf(*place.field, leaf));
}

void Scan::Add(nb::handle sample) {
  lacks_sample |= sample.is_none();
  sum_ = 0;
  walk_.Run(sample, {&fields_.front(), 0});
  if (!form) form = sum_;
  uniform &= form == sum_;
}

nb::dict Scan::Extents() const {
  nb::dict extents;
  for (const Field& field : fields_) {
    if (const auto& extent = field.extent)
      extents[NameOf(field)] = nb::make_tuple(extent->min, extent->max, extent->non_finite);
  }
  return extents;
}

void BindScan(nb::module_& module) {
  nb::class_<SampleTypes>(module, "SampleTypes")
      .def(nb::init<nb::handle>())
      .def(
          "leaves",
          [](const SampleTypes& types, nb::handle sample) {
            Lister lister;
            Walk(types, lister).Run(sample, nb::tuple());
            return lister.leaves;
          },
          nb::arg().none());
  nb::class_<Scan>(module, "Scan")
      .def(nb::init<const SampleTypes&>())
      .def("add", &Scan::Add, nb::arg().none())
      .def("extents", &Scan::Extents)
      .def("non_finite",
           [](const Scan& self) {
             return self.Names([](const Scan::Field& field) {
               return field.extent && field.extent->non_finite > 0;
             });
           })
      .def("uninspected",
           [](const Scan& self) {
             return self.Names([](const Scan::Field& field) { return field.uninspected; });
           })
      .def_ro("form", &Scan::form)
      .def_ro("uniform", &Scan::uniform)
      .def_ro("holds_none", &Scan::holds_none)
      .def_ro("lacks_sample", &Scan::lacks_sample);
}

}  // namespace sureload::python
