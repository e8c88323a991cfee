#pragma once

#include <memory>
#include <span>

#include "oarlock/core/checkpoint.h"
#include "oarlock/device/stream.h"
#include "oarlock/sparse/pivot.h"
#include "oarlock/sparse/symmetric_pattern.h"

namespace oarlock::sparse {

/// How far a solve went.
struct Accuracy {
  /// max_i |b − Ax|_i / (‖b‖∞ + min((|A||x|)_i, 10⁶ ‖b‖∞)), with every row times its weight.
  /// The cap makes a singular matrix, whose solution is huge, show as a large error.
  double error = 0;
  /// max_i (|A||x|)_i / ‖b‖∞. Where it nears 1/ε, b is lost in the rounding of Ax, so the matrix
  /// is numerically singular however small the residual looks.
  double amplification = 0;
  /// Uses of the factors, the first included.
  int solves = 0;
};

/// Solves a sequence of symmetric systems that share a pattern, on one device.
///
/// The order of the pivots is fixed at the first factorization. When perturbed pivots or a large
/// error show that it does not suit a later matrix, `repivot` replaces it.
template <class T>
class LinearSolver {
 public:
  virtual ~LinearSolver() = default;

  /// `values` is laid out as SymmetricPattern describes, and must stay unchanged for as long as
  /// these factors are used.
  virtual Inertia factor(BufferView<const T> values) = 0;

  /// Factors the last matrix again, in an order found by threshold pivoting.
  virtual Inertia repivot() = 0;

  /// Solves for each of the right-hand sides, which lie end to end, and refines until the error is
  /// under `tolerance` or stops falling. Returns the worst error. `weights` holds the positive
  /// weight of each row in that error, or is empty for all ones.
  virtual Accuracy solve(BufferView<const T> rhs, BufferView<T> solution, double tolerance,
                         BufferView<const Real<T>> weights) = 0;
};

/// `needy` lists the rows whose diagonal is or may become zero. A GPU takes only real doubles, and
/// the solver must not outlive the stream.
template <class T>
std::unique_ptr<LinearSolver<T>> make_linear_solver(Stream& stream, SymmetricPattern pattern,
                                                    Array<Index> needy, Checkpoint checkpoint = {});

}  // namespace oarlock::sparse
