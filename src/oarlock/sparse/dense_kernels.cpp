#include "oarlock/sparse/dense_kernels.h"

#include <algorithm>
#include <array>

// Highway compiles this file once for each SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oarlock/sparse/dense_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::sparse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A vector of real or complex numbers, and the few operations that the kernels need.
template <class T>
struct Simd {
#if HWY_TARGET == HWY_SCALAR
  using Vector = T;
  static constexpr Index kCount = 1;

  static Vector load(const T* from) { return *from; }
  static void store(Vector value, T* to) { *to = value; }
  static Vector zero() { return T(0); }
  static Vector minus_product(Vector from, Vector left, T right) { return from - left * right; }
  static Vector plus_products(Vector to, Vector left, Vector right) { return to + left * right; }
  static T sum(Vector value) { return value; }
#else
  using Tag = hn::CappedTag<Real<T>, kHostAlignment / sizeof(Real<T>)>;
  using Vector = hn::Vec<Tag>;
  static constexpr Index kCount = hn::MaxLanes(Tag()) / (kIsComplex<T> ? 2 : 1);

  static HWY_INLINE Vector load(const T* from) {
    return hn::Load(Tag(), reinterpret_cast<const Real<T>*>(from));
  }
  static HWY_INLINE void store(Vector value, T* to) {
    hn::Store(value, Tag(), reinterpret_cast<Real<T>*>(to));
  }
  static HWY_INLINE Vector zero() { return hn::Zero(Tag()); }

  static HWY_INLINE Vector times_i(Vector value) {
    const Vector swapped = hn::Reverse2(Tag(), value);
    return hn::OddEven(swapped, hn::Neg(swapped));
  }

  static HWY_INLINE Vector minus_product(Vector from, Vector left, T right) {
    from = hn::NegMulAdd(left, hn::Set(Tag(), std::real(right)), from);
    if constexpr (kIsComplex<T>) {
      from = hn::NegMulAdd(times_i(left), hn::Set(Tag(), right.imag()), from);
    }
    return from;
  }

  static HWY_INLINE Vector plus_products(Vector to, Vector left, Vector right) {
    if constexpr (kIsComplex<T>) {
      return hn::MulAdd(times_i(left), hn::DupOdd(right), hn::MulAdd(left, hn::DupEven(right), to));
    } else {
      return hn::MulAdd(left, right, to);
    }
  }

  static HWY_INLINE T sum(Vector value) {
    if constexpr (kIsComplex<T>) {
      return {hn::GetLane(hn::SumOfLanes(Tag(), hn::OddEven(zero(), value))),
              hn::GetLane(hn::SumOfLanes(Tag(), hn::OddEven(value, zero())))};
    } else {
      return hn::GetLane(hn::SumOfLanes(Tag(), value));
    }
  }
#endif

  static constexpr Index align_down(Index row) { return row / kCount * kCount; }
};

/// One tile of the update, held in registers.
template <class T, int kVectors, int kColumns>
HWY_INLINE void update_tile(T* block, const T* left, const T* right, std::ptrdiff_t stride,
                            Index depth) {
  using S = Simd<T>;
  typename S::Vector tile[kColumns][kVectors];
  for (int j = 0; j < kColumns; ++j) {
    for (int v = 0; v < kVectors; ++v) tile[j][v] = S::load(block + j * stride + v * S::kCount);
  }
  for (Index k = 0; k < depth; ++k, left += stride, right += stride) {
    for (int v = 0; v < kVectors; ++v) {
      const auto rows = S::load(left + v * S::kCount);
      for (int j = 0; j < kColumns; ++j) tile[j][v] = S::minus_product(tile[j][v], rows, right[j]);
    }
  }
  for (int j = 0; j < kColumns; ++j) {
    for (int v = 0; v < kVectors; ++v) S::store(tile[j][v], block + j * stride + v * S::kCount);
  }
}

template <class T, int kColumns>
HWY_INLINE void update_columns(T* block, const T* left, const T* right, Index stride, Index size,
                               Index column, Index depth) {
  constexpr Index kCount = Simd<T>::kCount;
  T* const target = block + std::ptrdiff_t{column} * stride;
  Index row = Simd<T>::align_down(column);
  for (; row + 2 * kCount < size; row += 3 * kCount) {
    update_tile<T, 3, kColumns>(target + row, left + row, right + column, stride, depth);
  }
  if (row + kCount < size) {
    update_tile<T, 2, kColumns>(target + row, left + row, right + column, stride, depth);
  } else if (row < size) {
    update_tile<T, 1, kColumns>(target + row, left + row, right + column, stride, depth);
  }
}

template <class T>
void update(T* block, const T* left, const T* right, Index stride, Index size, Index first,
            Index last, Index depth) {
  // Tiles of 8 columns need the 32 registers of AVX-512.
  constexpr int kWide = HWY_TARGET <= HWY_AVX3 && !kIsComplex<T> ? 8 : 4;
  Index column = first;
  for (; column + kWide <= last; column += kWide) {
    update_columns<T, kWide>(block, left, right, stride, size, column, depth);
  }
  for (; column + 2 <= last; column += 2) {
    update_columns<T, 2>(block, left, right, stride, size, column, depth);
  }
  if (column < last) update_columns<T, 1>(block, left, right, stride, size, column, depth);
}

/// out = first · a + second · b, with zeros above row `start`.
template <class T>
HWY_INLINE void combine(const T* first, T a, const T* second, T b, Index start, Index size,
                        T* out) {
  using S = Simd<T>;
  for (Index row = S::align_down(start); row < size; row += S::kCount) {
    const auto part = S::minus_product(S::zero(), S::load(first + row), -a);
    S::store(S::minus_product(part, S::load(second + row), -b), out + row);
  }
}

template <class T>
Inertia eliminate(T* block, T* panel, T* inverse, const std::uint8_t* starts_pair, Index stride,
                  Index size, Index first, Index last) {
  Inertia inertia;
  const std::ptrdiff_t done = std::ptrdiff_t{first} * stride;
  for (Index j = first; j < last;) {
    const Index next = j + 1 + starts_pair[j];
    if (j > first) update(block, panel + done, block + done, stride, size, j, next, j - first);
    T* const column = block + std::ptrdiff_t{j} * stride;
    T* const factor = panel + std::ptrdiff_t{j} * stride;
    T* const kept = inverse + std::ptrdiff_t{2} * j;
    const Index aligned = Simd<T>::align_down(j);
    if (starts_pair[j] == 0) {
      Real<T> largest = 0;
      for (Index i = next; i < size; ++i) largest = std::max(largest, magnitude(column[i]));
      kept[0] = invert_pivot(column[j], largest, inertia);
      kept[1] = T(0);
      std::fill(column + aligned, column + next, T(0));
      combine(column, kept[0], column, T(0), j, size, factor);
    } else {
      T* const other = column + stride;
      const auto pair =
          invert_pivot(Symmetric2x2<T>{column[j], column[j + 1], other[j + 1]}, inertia);
      kept[0] = pair.first;
      kept[1] = pair.coupling;
      kept[2] = pair.second;
      kept[3] = T(0);
      std::fill(column + aligned, column + next, T(0));
      std::fill(other + aligned, other + next, T(0));
      combine(column, pair.first, other, pair.coupling, j, size, factor);
      combine(column, pair.coupling, other, pair.second, j, size, factor + stride);
    }
    j = next;
  }
  return inertia;
}

template <class T>
void forward(const T* panel, Index stride, Index size, Index width, T* x) {
  using S = Simd<T>;
  for (Index j = 0; j < width; ++j, panel += stride) {
    const T known = x[j];
    for (Index row = S::align_down(j + 1); row < size; row += S::kCount) {
      S::store(S::minus_product(S::load(x + row), S::load(panel + row), known), x + row);
    }
  }
}

template <class T>
void backward(const T* panel, Index stride, Index size, Index width, T* x) {
  using S = Simd<T>;
  for (Index j = width - 1; j >= 0; --j) {
    const T* const column = panel + std::ptrdiff_t{j} * stride;
    auto sums = S::zero();
    // The rows that were solved last come last.
    for (Index row = S::align_down(size - 1); row >= S::align_down(j + 1); row -= S::kCount) {
      sums = S::plus_products(sums, S::load(column + row), S::load(x + row));
    }
    x[j] -= S::sum(sums);
  }
}

template <class T>
DenseKernels<T> kernels() {
  return {update<T>, eliminate<T>, forward<T>, backward<T>};
}

}  // namespace

/// Highway dispatches plain functions only, so one call returns the kernels of every type.
void all_kernels(DenseKernels<float>& a, DenseKernels<double>& b,
                 DenseKernels<std::complex<float>>& c, DenseKernels<std::complex<double>>& d) {
  a = kernels<float>();
  b = kernels<double>();
  c = kernels<std::complex<float>>();
  d = kernels<std::complex<double>>();
}

}  // namespace oarlock::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <tuple>

namespace oarlock::sparse {

HWY_EXPORT(all_kernels);

template <class T>
DenseKernels<T> DenseKernels<T>::select() {
  std::tuple<DenseKernels<float>, DenseKernels<double>, DenseKernels<std::complex<float>>,
             DenseKernels<std::complex<double>>>
      all;
  std::apply(HWY_DYNAMIC_DISPATCH(all_kernels), all);
  return std::get<DenseKernels<T>>(all);
}

#define OARLOCK_INSTANTIATE(T) template struct DenseKernels<T>;
OARLOCK_FOR_EACH_SCALAR(OARLOCK_INSTANTIATE)

}  // namespace oarlock::sparse
#endif
