#pragma once

#include <span>

#include "oarlock/sparse/ldlt.h"
#include "oarlock/sparse/linear_solver.h"

namespace oarlock::sparse {

/// Solves with inexact factors by flexible GMRES on the true matrix.
template <class T>
class Refinement {
 public:
  Refinement(const SymmetricPattern& pattern, Team team);

  /// Stops at an error of `tolerance`, or when the error no longer falls. `weights` holds one
  /// positive number for each row, or is empty for all ones.
  Accuracy solve(Ldlt<T>& factors, std::span<const T> values, std::span<const Real<T>> weights,
                 std::span<const T> rhs, std::span<T> solution, double tolerance);

 private:
  static constexpr int kMaxBasis = 6;

  struct System {
    std::span<const T> values;
    std::span<const Real<T>> weights;
    std::span<const T> rhs;
    double rhs_norm;

    Real<T> weight(Index row) const { return weights.empty() ? Real<T>(1) : weights[row]; }
  };
  struct Residual {
    double error;
    double squared_norm;
    double largest_terms;
  };

  /// Leaves the weighted residual in the first basis vector.
  Residual measure(const System& system, std::span<const T> solution);
  /// One step of classical refinement.
  void correct(Ldlt<T>& factors, const System& system, std::span<T> solution);
  /// One cycle, which aims to shrink the residual's norm by `reduction`. Returns its solves.
  int improve(Ldlt<T>& factors, const System& system, double norm, double reduction,
              std::span<T> solution);
  T dot(const T* left, const T* right) const;
  template <class Body>
  void for_rows(const Body& body) const {
    team_.for_ranges(pattern_.size(), [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) body(row);
    });
  }
  T* basis(int k) { return basis_.data() + std::size_t(k) * pattern_.size(); }
  T* direction(int k) { return directions_.data() + std::size_t(k) * pattern_.size(); }

  const SymmetricPattern& pattern_;
  Team team_;
  // Many problems never need GMRES, so these get their full size at its first use.
  Array<T> basis_;
  Array<T> directions_;
};

}  // namespace oarlock::sparse
