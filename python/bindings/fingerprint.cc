#include "python/bindings/fingerprint.h"

#include "python/bindings/dense_view.h"
#include "values/hash.h"
#include "values/random.h"

#include <cmath>

namespace sureload::python {
namespace {

// Python's hash of a number is the same in every process, which that of a string is not.
std::uint64_t HashOfScalar(nb::handle scalar) {
  if (PyBytes_Check(scalar.ptr())) {
    const auto bytes = nb::borrow<nb::bytes>(scalar);
    return Hash(std::string_view(bytes.c_str(), bytes.size()));
  }
  if (PyUnicode_Check(scalar.ptr()))
    return HashOfScalar(scalar.attr("encode")("utf-8", "surrogatepass"));
  const bool is_nan = PyFloat_Check(scalar.ptr()) && std::isnan(PyFloat_AsDouble(scalar.ptr()));
  return is_nan ? 1 : static_cast<std::uint64_t>(nb::hash(scalar));
}

struct LeafHasher {
  struct Place {};

  static Place Child(Place /*parent*/, nb::handle /*key*/, bool /*is_item*/) { return {}; }
  void Leaf(Place /*place*/, nb::handle leaf) { sum += Mix(HashOf(leaf)); }
  static void TooDeep(Place /*place*/) {}

  [[nodiscard]] std::uint64_t HashOf(nb::handle leaf) const {
    PyObject* object = leaf.ptr();
    if (IsNumber(object) || IsString(object)) return HashOfScalar(leaf);
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
      std::uint64_t hash = 0;
      for (const nb::handle item : leaf) hash = Mix(hash + 1) + HashOfScalar(item);
      return hash;
    }
    const auto view = leaf.type().is(types.tensor) ? ViewTensor(types, leaf) : std::nullopt;
    if (view && view->row_major) return Hash(view->bytes);
    const nb::object array = Call(types.as_array, leaf);
    if (array.is_none()) return 0;
    const Array numbers = Borrow(array);
    // A long double has bytes that hold nothing, and may differ.
    return numbers.dtype() == DType::kLongDouble ? 0 : Hash(numbers.bytes());
  }

  const SampleTypes& types;
  std::uint64_t sum = 0;
};

}  // namespace

Fingerprint FingerprintOfBatch(const SampleTypes& types, nb::handle batch) {
  LeafHasher hasher{types};
  Walk(types, hasher).Run(batch, {});
  return ToFingerprint(hasher.sum);
}

}  // namespace sureload::python
