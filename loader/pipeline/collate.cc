#include "loader/pipeline/collate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "codecs/file_name.h"
#include "loader/spec/validate.h"
#include "values/elements.h"

namespace sureload {
namespace {

Shape Prepend(std::int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

Array Integers(const Shape& values, Shape shape) {
  Array array(DType::kInt64, std::move(shape));
  std::ranges::copy(values, array.values<std::int64_t>().begin());
  return array;
}

std::function<Array()> ReserveFiles(const Dataset& dataset, std::size_t index,
                                    std::span<Sample> samples) {
  const Field& field = dataset.spec.fields[index];
  const FieldPlan& plan = dataset.plans[index];
  if (!plan.decoding.in_place || plan.altered || field.collate == Collate::kPad ||
      field.collate == Collate::kList)
    return nullptr;
  std::vector<FileRead*> reads;
  std::int64_t size = 0;
  for (Sample& sample : samples) {
    for (const std::size_t file : sample.fields[index].files) {
      FileRead& read = sample.files[file].read;
      if (!read.expected || read.into || NamesCompressedFile(read.path) ||
          read.expected->size > dataset.spec.limits.file_bytes ||
          read.expected->size % SizeOf(field.dtype.value()) != 0) {
        return nullptr;
      }
      reads.push_back(&read);
      size += static_cast<std::int64_t>(read.expected->size);
    }
  }
  auto files = [size, lazy = std::make_shared<std::pair<std::mutex, std::optional<Array>>>()] {
    const std::scoped_lock lock(lazy->first);
    if (!lazy->second) lazy->second.emplace(DType::kBytes, Shape{size});
    return *lazy->second;
  };
  std::size_t offset = 0;
  for (FileRead* read : reads) {
    read->into = [files, offset, length = static_cast<std::int64_t>(read->expected->size)] {
      return files().View(DType::kBytes, {length}, offset);
    };
    offset += read->expected->size;
  }
  return files;
}

// Only if every file is where it was first read to can no abandoned read still write there.
bool FillExactly(std::span<const FieldValue> values, const Array& files) {
  const std::byte* next = files.bytes().data();
  for (const FieldValue& value : values) {
    for (const Array& part : value.parts) {
      if (part.bytes().data() != next) return false;
      next += part.bytes().size();
    }
  }
  return next == files.bytes().data() + files.size();
}

Array Concatenate(std::span<const FieldValue> values, const Shape& shape, const Room& room) {
  const DType dtype = values[0].dtype;
  if (room.files && FillExactly(values, room.files())) return room.files().View(dtype, shape);
  Array out = room.stack ? room.stack->View(dtype, shape) : Array(dtype, shape);
  std::byte* next = out.bytes().data();
  for (const FieldValue& value : values) next = value.CopyTo(next);
  return out;
}

// Copies a dense array into the corner of a larger one. Returns the end of what it read.
const std::byte* CopyIntoCorner(const std::byte* from, std::span<const std::int64_t> shape,
                                std::byte* to, std::span<const std::int64_t> room,
                                std::size_t item) {
  std::size_t stride = item;
  for (const std::int64_t axis : room.subspan(1)) stride *= axis;
  if (std::ranges::equal(shape.subspan(1), room.subspan(1))) {
    std::copy_n(from, shape[0] * stride, to);
    return from + shape[0] * stride;
  }
  for (std::int64_t i = 0; i < shape[0]; ++i)
    from = CopyIntoCorner(from, shape.subspan(1), to + i * stride, room.subspan(1), item);
  return from;
}

bool OnlyRowsMayVary(const Dataset& dataset, std::size_t index, std::size_t rank) {
  const auto place = FindField(dataset.spec, dataset.outputs()[index].name);
  if (!place) return rank < 2;
  const Field& field = dataset.spec.fields[*place];
  const FieldPlan& plan = dataset.plans[*place];
  if (HoldsRows(field) && !field.views) return true;
  const std::optional<Array>& empty = plan.decoding.empty;
  const bool numbers = empty && !IsText(empty->dtype());
  if (rank >= 2 && plan.reshaped) return numbers && rank == 2;
  if (rank < 2 || (numbers && rank == empty->shape().size())) return true;
  const auto& axes = field.check.shape;
  return axes && !axes->empty() &&
         std::all_of(axes->begin() + 1, axes->end(),
                     [](const Axis& axis) { return axis.size.min == axis.size.max; });
}

void Pad(const Field& field, bool only_rows_vary, std::span<const FieldValue> values,
         Batch& batch) {
  Shape room = values[0].shape;
  Shape lengths;
  Shape shapes;
  for (const FieldValue& value : values) {
    std::ranges::transform(room, value.shape, room.begin(),
                           [](auto a, auto b) { return std::max(a, b); });
    lengths.push_back(value.shape[0]);
    shapes.insert(shapes.end(), value.shape.begin(), value.shape.end());
  }
  const Array padded(values[0].dtype, Prepend(std::ssize(values), room));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const Array slot = StackSlot(padded, i);
    if (values[i].shape != room) Fill(slot, field.pad_value.value_or(0));
    CopyIntoCorner(values[i].Whole().bytes().data(), values[i].shape, slot.bytes().data(), room,
                   SizeOf(padded.dtype()));
  }
  batch.entries.push_back({field.name, false, padded});
  batch.entries.push_back(
      {field.name + "_lengths", false, Integers(lengths, {std::ssize(values)})});
  if (!only_rows_vary) {
    batch.entries.push_back(
        {field.name + "_shapes", false, Integers(shapes, {std::ssize(values), std::ssize(room)})});
  }
}

}  // namespace

Room Reserve(const Dataset& dataset, std::size_t field, std::span<Sample> samples) {
  if (dataset.map) return {};
  if (auto files = ReserveFiles(dataset, field, samples)) return {.files = std::move(files)};
  const auto& layout = dataset.schema.layout(field);
  if (!layout || CollateOf(dataset.spec.fields[field], layout->dtype) != Collate::kStack) return {};
  return {.stack = Array(layout->dtype, Prepend(std::ssize(samples), layout->shape))};
}

Array StackSlot(const Array& stack, std::int64_t slot) {
  const Shape& shape = stack.shape();
  return stack.View(stack.dtype(), {shape.begin() + 1, shape.end()},
                    stack.bytes().size() / shape[0] * slot);
}

std::optional<Fault> FindUnbatchable(const Field& field, const Schema& schema, std::size_t index,
                                     const FieldValue& value) {
  if (auto fault = schema.CheckLayout(index, value.dtype, value.shape)) return fault;
  const Collate collate = CollateOf(field, value.dtype);
  if (value.shape.empty() && (collate == Collate::kConcat || collate == Collate::kPad)) {
    return Fault{Reason::kShape, "is a single number, which has no rows to concatenate or pad",
                 "at least one axis", "[]"};
  }
  const double padding = field.pad_value.value_or(0);
  if (collate != Collate::kPad || Holds(value.dtype, padding)) return std::nullopt;
  return Fault{Reason::kDtype, fmt::format("is {}, which cannot hold the pad_value {}",
                                           Name(value.dtype), padding)};
}

void CollateField(const Dataset& dataset, std::size_t index, std::span<const FieldValue> values,
                  const Room& room, Batch& batch) {
  const Field& field = dataset.outputs()[index];
  const Schema& schema = dataset.map ? dataset.map->schema : dataset.schema;
  const FieldValue& first = values[0];
  const Collate collate = CollateOf(field, first.dtype);
  if (collate == Collate::kList) {
    Batch::Entry& entry = batch.entries.emplace_back(Batch::Entry{field.name, true});
    for (const FieldValue& value : values) entry.list.push_back(value.Whole());
    return;
  }
  // Only if no sample that the layout was to be learnt from could be loaded.
  for (const FieldValue& value : schema.layout(index) ? values.first(0) : values) {
    if (const auto fault = CompareLayout(Layout::For(collate, first.dtype, first.shape),
                                         value.dtype, value.shape, "others in its batch")) {
      FailAt(dataset.spec.origin, "fields." + field.name,
             fmt::format("a sample {}; give `check` a `shape` and a `dtype`", fault->message));
    }
  }
  if (collate == Collate::kPad)
    return Pad(field, OnlyRowsMayVary(dataset, index, first.shape.size()), values, batch);
  if (collate == Collate::kStack) {
    const Shape shape = Prepend(std::ssize(values), first.shape);
    batch.entries.push_back({field.name, false, Concatenate(values, shape, room)});
    return;
  }
  Shape offsets = {0};
  for (const FieldValue& value : values) offsets.push_back(offsets.back() + value.shape[0]);
  Shape shape = first.shape;
  shape[0] = offsets.back();
  batch.entries.push_back({field.name, false, Concatenate(values, shape, room)});
  batch.entries.push_back(
      {field.name + "_offsets", false, Integers(offsets, {std::ssize(offsets)})});
}

}  // namespace sureload
