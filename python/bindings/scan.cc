#include "python/bindings/scan.h"

#include <cmath>

#include "python/bindings/dense_view.h"
#include "python/bindings/fingerprint.h"
#include "values/random.h"

namespace sureload::python {
namespace {

enum Form : std::uint8_t { kNone = 1, kNumber, kText, kList };

void AddNumber(PyObject* number, SampleExtent& extent) {
  double value = 0;
  const bool is_float = PyFloat_Check(number);
  if (is_float) {
    value = PyFloat_AsDouble(number);
  } else {
    int beyond = 0;
    value = static_cast<double>(PyLong_AsLongAndOverflow(number, &beyond));
    if (beyond != 0) value = beyond * 0x1p63;
  }
  extent.Add(std::isfinite(value) ? Extent{value, value} : Extent{.non_finite = 1}, 1, is_float);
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

SampleExtent& Scan::ExtentOf(Field& field) {
  if (!field.extent || extents_[*field.extent].sample != samples_ - 1) {
    field.extent = extents_.size();
    extents_.push_back({samples_ - 1, static_cast<std::uint32_t>(field.id)});
  }
  return extents_[*field.extent];
}

// Returns what stands for the leaf's type and shape.
std::uint64_t Scan::MeasureLeaf(Field& field, nb::handle leaf) {
  PyObject* object = leaf.ptr();
  holds_none |= leaf.is_none();
  if (leaf.is_none()) return kNone;
  if (IsString(object)) return kText;
  if (IsNumber(object)) {
    AddNumber(object, ExtentOf(field));
    return kNumber;
  }
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    const Py_ssize_t size = Py_SIZE(object);
    const bool numbers = size > 0 && IsNumber(ItemOf(object, 0));
    if (numbers) {
      // A local one stays in registers.
      SampleExtent own = ExtentOf(field);
      for (Py_ssize_t i = 0; i < size; ++i) AddNumber(ItemOf(object, i), own);
      ExtentOf(field) = own;
    }
    return Mix(kList + (numbers ? 1 : 0)) + size;
  }
  std::optional<DenseView> view;
  if (leaf.type().is(types_.tensor)) {
    view = ViewTensor(types_, leaf);
  } else if (types_.IsPlainNumpy(leaf)) {
    view = ViewBuffer(leaf);
  }
  if (view) {
    ExtentOf(field).Add(view->dtype, view->bytes);
    return view->form;
  }
  const nb::object described = Call(types_.describe, leaf);
  const nb::object arrays = described[1];
  field.uninspected |= arrays.is_none();
  for (const nb::handle array : arrays.is_none() ? nb::tuple() : arrays) {
    const Array numbers = Borrow(array);
    ExtentOf(field).Add(numbers.dtype(), numbers.bytes());
  }
  return nb::hash(described[0]);
}

void Scan::Leaf(const Place& place, nb::handle leaf) {
  // A sum, since the order of a dict's keys does not matter.
  Field& field = *place.field;
  sum_ += Mix(Mix(place.path) + MeasureLeaf(field, leaf));
  field.non_finite |= field.extent && extents_[*field.extent].non_finite > 0;
}

void Scan::Add(nb::handle sample) {
  lacks_sample |= sample.is_none();
  ++samples_;
  sum_ = 0;
  walk_.Run(sample, {&fields_.front(), 0});
  if (!form) form = sum_;
  uniform &= form == sum_;
}

nb::tuple Scan::Measures() const {
  nb::list names;
  for (const Field& field : fields_)
    names.append(field.extent ? nb::object(NameOf(field)) : nb::none());
  return ToMeasures(names, samples_, extents_);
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
  module.def("fingerprint", FingerprintOfBatch, nb::arg(), nb::arg().none());
  nb::class_<Scan>(module, "Scan")
      .def(nb::init<const SampleTypes&>())
      .def("add", &Scan::Add, nb::arg().none())
      .def("measures", &Scan::Measures)
      .def("non_finite",
           [](const Scan& self) {
             return self.Names([](const Scan::Field& field) { return field.non_finite; });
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
