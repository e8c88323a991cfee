// What a device supplies to the interior-point method, besides an Evaluator and a LinearSolver.
// Each operation is a pass or two over device memory, and returns scalars only.
#pragma once

#include <memory>

#include "oarlock/optimize/model/evaluator.h"
#include "oarlock/optimize/solver/iterate.h"

namespace oarlock::optimize {

inline constexpr double kMultiplierSpread = 1e10;
/// Closer to a bound than this share of its size, a difference has too few digits to be a distance.
inline constexpr double kResolvableDistance = 1e-13;
/// Stands in for the pivot of a slack that has no bounds.
inline constexpr double kSmallestPivot = 1e-30;

/// The Jacobian's entries, column by column.
struct JacobianColumns {
  struct Entry {
    Index row;
    Index entry;
  };

  explicit JacobianColumns(const Program& program);

  Array<Index> starts;
  Array<Entry> entries;
};

/// Which Newton system is meant.
struct NewtonTerms {
  double shift_of_row(EntryBounds slack) const {
    return slack.is_fixed() || shifts_inequalities ? dual_shift : 0;
  }

  double mu = 0;
  double primal_shift = 0;  ///< δw, added to the Hessian's diagonal
  double dual_shift = 0;    ///< δc, subtracted from the equalities' diagonal
  bool shifts_inequalities = false;
  /// The identity stands in for the Hessian and the barrier, so that the step in y gives the
  /// least-squares multipliers.
  bool least_squares = false;
};

/// The Newton system once the bounds' multipliers and the layers are eliminated. Its unknowns are
/// the steps in x and in y.
struct ReducedSystem {
  Vector diagonal;
  /// Of each equation in the residual. That of a row with a loose slack is small, since the slack
  /// takes up the row's error.
  Vector weights;
  Vector rhs;
  Vector solution;
  /// For each entry of the layers, the inverse of its pivot (0 if fixed) and its right-hand side.
  Vector layer_inverse;
  Vector layer_rhs;
};

/// How far the unscaled rows lie outside their bounds.
struct Violation {
  double absolute = 0;
  double relative = 0;  ///< to max(1, |bound|)
};

/// Σ cost · (p + n) + ½ curvature · (p² + n²) + ½ proximity · Σ ((x − centre) / max(1, |centre|))²
struct RestorationObjective {
  double cost = 0;
  double curvature = 0;
  double proximity = 0;
  ConstVector centre;
};

class Kernels {
 public:
  virtual ~Kernels() = default;

  // Vectors.
  virtual void fill(Vector out, double value) = 0;
  /// out = factor · a + b
  virtual void add_scaled(double factor, ConstVector a, ConstVector b, Vector out) = 0;
  virtual void scale(double factor, Vector values) = 0;
  virtual void multiply(ConstVector a, ConstVector b, Vector out) = 0;
  virtual void zero_at(BufferView<const Index> places, Vector values) = 0;
  /// Infinite if any value is NaN.
  virtual double largest(ConstVector values) = 0;

  // The Jacobian, in the order of the program's entries.
  virtual void largest_in_rows(ConstVector jacobian, Vector out) = 0;
  virtual void scale_rows(ConstVector factors, Vector jacobian) = 0;

  // Points.
  /// Sets `to.v` to `from.v + length · direction`, and its distances.
  virtual void advance(const Layout& layout, const Point& from, ConstVector direction,
                       double length, Point& to) = 0;
  /// Turns the row values in `point.residual` into residuals, and fills in the merit but for the
  /// objective.
  virtual void measure_point(const Layout& layout, Point& point) = 0;
  /// `lower` and `upper` are the rows' own bounds, and `scale` their factors.
  virtual Violation violation(const Layout& layout, const Point& point, ConstVector scale,
                              ConstVector lower, ConstVector upper) = 0;
  /// Computes the Lagrangian's gradient and the errors.
  virtual void measure_iterate(const Layout& layout, ConstVector jacobian, double mu,
                               Iterate& iterate) = 0;
  /// Moves the multipliers, and keeps each z within a factor of 10¹⁰ of μ / distance.
  virtual void advance_duals(const Point& point, const Duals& step, double y_length,
                             double z_length, double mu, Duals& duals) = 0;

  // The Newton system.
  virtual void reduce_matrix(const Layout& layout, const Iterate& iterate,
                             ConstVector hessian_diagonal, const NewtonTerms& terms,
                             const ReducedSystem& system) = 0;
  /// `residual` is the rows' residual that the step should remove.
  virtual void reduce_rhs(const Layout& layout, const Iterate& iterate, ConstVector residual,
                          const NewtonTerms& terms, const ReducedSystem& system) = 0;
  /// Recovers the whole step, which may cover the fraction `tau` of each distance and z.
  virtual void expand_step(const Layout& layout, const Iterate& iterate, ConstVector jacobian,
                           ConstVector residual, const NewtonTerms& terms, double tau,
                           const ReducedSystem& system, Step& step) = 0;

  // Restoration. The bounds of p and n come last in its layout.
  /// Sets p, n and their multipliers to the barrier problem's optimum for these residuals of the
  /// main problem, caps the other z at `cost`, and zeroes y.
  virtual void centre_elastics(const Layout& layout, ConstVector residual, double mu, double cost,
                               Iterate& iterate) = 0;
  virtual double restoration_value(const Layout& layout, const RestorationObjective& objective,
                                   ConstVector v) = 0;
  virtual void restoration_gradient(const Layout& layout, const RestorationObjective& objective,
                                    ConstVector v, Vector out) = 0;
  /// Adds to the part for x, and sets the rest.
  virtual void restoration_curvature(const Layout& layout, const RestorationObjective& objective,
                                     Vector diagonal) = 0;
  /// Moves z as if the way from `before` to `after` had been one Newton step.
  virtual void follow_distances(ConstVector before, ConstVector after, double mu, double tau,
                                Vector z) = 0;
};

/// The kernels must not outlive `stream` or `program`.
std::unique_ptr<Kernels> make_kernels(Stream& stream, const Program& program);

}  // namespace oarlock::optimize
