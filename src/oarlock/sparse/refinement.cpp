#include "oarlock/sparse/refinement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace oarlock::sparse {
namespace {

constexpr int kMaxCycles = 3;
/// Under this error one plain correction is nearly always enough, and costs less than GMRES.
constexpr double kGoodFactors = 1e-6;
constexpr double kLargestAmplification = 1e6;

template <class T>
T conjugate(T value) {
  if constexpr (kIsComplex<T>) {
    return std::conj(value);
  } else {
    return value;
  }
}

template <class T>
double squared_modulus(T value) {
  const double real = std::real(value);
  const double imaginary = std::imag(value);
  return kIsComplex<T> ? real * real + imaginary * imaginary : real * real;
}

/// GMRES's small least-squares problem, kept triangular by Givens rotations.
template <class T, int kMaxColumns>
class LeastSquares {
 public:
  using Column = std::array<T, kMaxColumns + 1>;

  /// Adds a Hessenberg column, unless it is of no use.
  bool add(Column column) {
    for (int k = 0; k < count_; ++k) rotate(k, column);
    const Real<T> length = std::hypot(std::abs(column[count_]), std::abs(column[count_ + 1]));
    if (!std::isnormal(length)) return false;
    cosines_[count_] = column[count_] / length;
    sines_[count_] = column[count_ + 1] / length;
    rotate(count_, column);
    rotate(count_, target_);
    columns_[count_++] = column;
    return true;
  }

  int count() const { return count_; }
  double relative_residual() const { return std::abs(target_[count_]); }

  Column solution() const {
    Column result = target_;
    for (int j = count_ - 1; j >= 0; --j) {
      result[j] /= columns_[j][j];
      for (int i = 0; i < j; ++i) result[i] -= columns_[j][i] * result[j];
    }
    return result;
  }

 private:
  void rotate(int k, Column& column) const {
    const T upper = conjugate(cosines_[k]) * column[k] + conjugate(sines_[k]) * column[k + 1];
    column[k + 1] = cosines_[k] * column[k + 1] - sines_[k] * column[k];
    column[k] = upper;
  }

  std::array<Column, kMaxColumns> columns_{};
  Column cosines_{};
  Column sines_{};
  Column target_{T(1)};
  int count_ = 0;
};

}  // namespace

template <class T>
Refinement<T>::Refinement(const SymmetricPattern& pattern, Team team)
    : pattern_(pattern), team_(team), basis_(pattern.size()) {}

template <class T>
Accuracy Refinement<T>::solve(Ldlt<T>& factors, std::span<const T> values,
                              std::span<const Real<T>> weights, std::span<const T> rhs,
                              std::span<T> solution, double tolerance) {
  System system{values, weights, rhs, 0};
  system.rhs_norm = team_.reduce(
      rhs.size(),
      [&](Index begin, Index end) {
        Real<T> largest = std::numeric_limits<Real<T>>::min();
        for (Index row = begin; row < end; ++row) {
          largest = std::max(largest, system.weight(row) * magnitude(rhs[row]));
        }
        return largest;
      },
      [](Real<T> a, Real<T> b) { return std::max(a, b); });

  factors.solve(rhs, solution);
  int solves = 1;
  Residual residual = measure(system, solution);
  if (residual.error > tolerance && residual.error < kGoodFactors) {
    correct(factors, system, solution);
    ++solves;
    residual = measure(system, solution);
  }
  for (int cycle = 0; cycle < kMaxCycles; ++cycle) {
    if (residual.error <= tolerance || !std::isnormal(residual.squared_norm)) break;
    const double before = residual.error;
    solves += improve(factors, system, std::sqrt(residual.squared_norm), tolerance / before / 2,
                      solution);
    residual = measure(system, solution);
    if (residual.error > before / 100) break;
  }
  return {residual.error, residual.largest_terms / system.rhs_norm, solves};
}

template <class T>
typename Refinement<T>::Residual Refinement<T>::measure(const System& system,
                                                        std::span<const T> solution) {
  T* const residuals = basis(0);
  const double cap = kLargestAmplification * system.rhs_norm;
  const auto part = [&](Index begin, Index end) {
    Residual result{0, 0, 0};
    for (Index row = begin; row < end; ++row) {
      T product = system.values[row] * solution[row];
      Real<T> terms = magnitude(product);
      pattern_.for_each_neighbour(row, [&](Index column, Index entry) {
        const T term = system.values[entry] * solution[column];
        product += term;
        terms += magnitude(term);
      });
      const T residual = system.weight(row) * (system.rhs[row] - product);
      residuals[row] = residual;
      terms *= system.weight(row);
      result.largest_terms = std::max<double>(result.largest_terms, terms);
      const double scale = system.rhs_norm + std::min<double>(terms, cap);
      if (magnitude(residual) > result.error * scale) result.error = magnitude(residual) / scale;
      result.squared_norm += squared_modulus(residual);
    }
    return result;
  };
  Residual total = team_.reduce(solution.size(), part, [](Residual a, Residual b) {
    return Residual{std::max(a.error, b.error), a.squared_norm + b.squared_norm,
                    std::max(a.largest_terms, b.largest_terms)};
  });
  if (!std::isfinite(total.squared_norm)) total.error = std::numeric_limits<double>::infinity();
  return total;
}

template <class T>
void Refinement<T>::correct(Ldlt<T>& factors, const System& system, std::span<T> solution) {
  const std::span<T> step(basis(0), solution.size());
  for_rows([&](Index row) { step[row] /= system.weight(row); });
  factors.solve(step, step);
  for_rows([&](Index row) { solution[row] += step[row]; });
}

template <class T>
int Refinement<T>::improve(Ldlt<T>& factors, const System& system, double norm, double reduction,
                           std::span<T> solution) {
  const std::size_t size = solution.size();
  if (directions_.empty()) {
    basis_.resize(size * (kMaxBasis + 1));
    directions_.resize(size * kMaxBasis);
  }
  LeastSquares<T, kMaxBasis> least_squares;
  auto length = static_cast<Real<T>>(norm);
  int solves = 0;
  while (solves < kMaxBasis && length > 0 && least_squares.relative_residual() > reduction) {
    T* const current = basis(solves);
    T* const step = direction(solves);
    T* const next = basis(++solves);
    for_rows([&, scale = 1 / length](Index row) {
      current[row] *= scale;
      step[row] = current[row] / system.weight(row);
    });
    factors.solve({step, size}, {step, size});
    for_rows([&](Index row) {
      T product = system.values[row] * step[row];
      pattern_.for_each_neighbour(
          row, [&](Index column, Index entry) { product += system.values[entry] * step[column]; });
      next[row] = system.weight(row) * product;
    });

    typename LeastSquares<T, kMaxBasis>::Column column{};
    for (int k = 0; k < solves; ++k) {
      const T* const earlier = basis(k);
      column[k] = dot(earlier, next);
      for_rows([&, overlap = column[k]](Index row) { next[row] -= overlap * earlier[row]; });
    }
    column[solves] = length = std::sqrt(std::real(dot(next, next)));
    if (!least_squares.add(column)) break;
  }

  const auto coefficients = least_squares.solution();
  for (int k = 0; k < least_squares.count(); ++k) {
    const T* const step = direction(k);
    for_rows([&, factor = coefficients[k] * static_cast<Real<T>>(norm)](Index row) {
      solution[row] += factor * step[row];
    });
  }
  return solves;
}

template <class T>
T Refinement<T>::dot(const T* left, const T* right) const {
  const auto part = [&](Index begin, Index end) {
    T sum(0);
    for (Index row = begin; row < end; ++row) sum += conjugate(left[row]) * right[row];
    return sum;
  };
  return team_.reduce(pattern_.size(), part, std::plus<>());
}

#define OARLOCK_INSTANTIATE(T) template class Refinement<T>;
OARLOCK_FOR_EACH_SCALAR(OARLOCK_INSTANTIATE)

}  // namespace oarlock::sparse
