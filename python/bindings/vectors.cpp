#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "memory.h"
#include "oarlock/vectors/distances.h"
#include "signals.h"

namespace oarlock::python {
namespace {

using namespace vectors;
using namespace nb::literals;

using HostMatrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using HostResults = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
template <class T>
using Pair = std::pair<T, T>;

Rows rows_of(const MatrixView& matrix, bool is_packed) {
  return is_packed ? Rows::packed(matrix) : Rows::dense(matrix);
}

Rows host_rows(const HostMatrix& array, ElementType type, bool is_packed) {
  const auto bytes = static_cast<std::ptrdiff_t>(array.itemsize());
  return rows_of({std::nullopt,
                  {const_cast<void*>(array.data()), 0},
                  type,
                  array.shape(0),
                  array.shape(1),
                  array.stride(0) * bytes,
                  array.stride(1) * bytes},
                 is_packed);
}

Rows device_rows(const Memory& memory, ElementType type, Pair<std::size_t> shape,
                 Pair<std::ptrdiff_t> strides, bool is_packed) {
  without_gil([&] { memory.settle(); });
  return rows_of({memory.device, memory.address, type, shape.first, shape.second, strides.first,
                  strides.second},
                 is_packed);
}

Rows sparse_rows(const InputArray<std::int64_t>& starts, const InputArray<std::uint32_t>& indices,
                 const InputArray<float>& values, std::size_t dimension) {
  return without_gil(
      [&] { return Rows::sparse(span_of(starts), span_of(indices), span_of(values), dimension); });
}

template <auto kFunction>
auto call(Metric metric, const Rows& queries, const Rows& vectors, const Results& results,
          const std::optional<Device>& device) {
  const GilRelease released;
  kFunction(metric, queries, vectors, results, {device, SignalPoll()});
}

void bind_enums(nb::module_& module) {
  nb::enum_<ElementType>(module, "ElementType")
      .value("float16", ElementType::kFloat16)
      .value("bfloat16", ElementType::kBfloat16)
      .value("float32", ElementType::kFloat32)
      .value("float64", ElementType::kFloat64)
      .value("int8", ElementType::kInt8)
      .value("int16", ElementType::kInt16)
      .value("int32", ElementType::kInt32)
      .value("int64", ElementType::kInt64)
      .value("uint8", ElementType::kUint8)
      .value("uint16", ElementType::kUint16)
      .value("uint32", ElementType::kUint32)
      .value("uint64", ElementType::kUint64);
  nb::enum_<Metric>(module, "Metric")
      .value("L2", Metric::kL2)
      .value("COSINE", Metric::kCosine)
      .value("INNER_PRODUCT", Metric::kInnerProduct)
      .value("NEGATED_INNER_PRODUCT", Metric::kNegatedInnerProduct)
      .value("L1", Metric::kL1)
      .value("HAMMING", Metric::kHamming)
      .value("JACCARD", Metric::kJaccard);
}

}  // namespace

void bind_vectors(nb::module_& module) {
  bind_enums(module);
  module.def("parse_metric", parse_metric);

  // These are views, so no argument may be converted, and the caller keeps each alive.
  nb::class_<Rows>(module, "Rows")
      .def_static("on_host", host_rows, "array"_a.noconvert(), "type"_a, "is_packed"_a,
                  nb::sig("def on_host(array: object, type: ElementType, is_packed: bool) -> Rows"))
      .def_static("on_device", device_rows)
      .def_static("sparse", sparse_rows, "starts"_a.noconvert(), "indices"_a.noconvert(),
                  "values"_a.noconvert(), "dimension"_a);
  nb::class_<Results>(module, "Results")
      .def_static(
          "on_host",
          [](const HostResults& array) { return Results(std::span(array.data(), array.size())); },
          "array"_a.noconvert())
      .def_static("on_device", [](const Memory& memory, std::size_t size) {
        return Results(memory.device, {memory.address, size});
      });

  module.def(
      "distance",
      [](Metric metric, const Rows& a, const Rows& b, const std::optional<Device>& device) {
        return without_gil([&] { return distance(metric, a, b, {device}); });
      },
      "metric"_a, "a"_a, "b"_a, "device"_a.none());
  module.def("batch", call<batch>, "metric"_a, "query"_a, "vectors"_a, "results"_a,
             "device"_a.none());
  module.def("all_pairs", call<all_pairs>, "metric"_a, "queries"_a, "vectors"_a, "results"_a,
             "device"_a.none());
}

}  // namespace oarlock::python
