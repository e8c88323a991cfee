// The extension oarlock._native. It is private: the package's public classes wrap it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

namespace oarlock::python {

namespace nb = nanobind;

template <class T>
using InputArray = nb::ndarray<nb::numpy, const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy, double, nb::ndim<1>>;

template <class T>
std::span<const T> span_of(const InputArray<T>& array) {
  return {array.data(), array.size()};
}

/// A NumPy array that owns a copy of the values.
inline OutputArray to_numpy(std::span<const double> values) {
  auto copy = std::make_unique<std::vector<double>>(std::max<std::size_t>(values.size(), 1));
  std::copy(values.begin(), values.end(), copy->begin());
  double* const data = copy->data();
  const nb::capsule owner(copy.release(), [](void* vector) noexcept {
    delete static_cast<std::vector<double>*>(vector);
  });
  return {data, {values.size()}, owner};
}

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

void bind_device(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_vectors(nb::module_& module);
void bind_modelling(nb::module_& module);
void bind_solver(nb::module_& module);
void bind_grid(nb::module_& module);

}  // namespace oarlock::python
