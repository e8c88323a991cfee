#pragma once

#include <deque>

#include "oarlock/elastography/zones/objective.h"

namespace oarlock::elastography {

/// Steps that need only gradients, with the motion on the surface imposed. Each trial of a line
/// search assembles and factors the zones anew.
class Descent {
 public:
  enum class Method {
    /// Polak–Ribière.
    kConjugateGradient,
    /// Limited-memory BFGS.
    kQuasiNewton,
  };

  explicit Descent(Objective& objective);

  /// From zones that are factored and solved. Steps are numbered from 0, which forgets the earlier
  /// ones. Returns the length that was taken, over that of the first trial.
  Scalars step(Method method, int number);

 private:
  /// A step, and the change of the gradient over it.
  struct Secant {
    ZoneVector step;
    ZoneVector change;
    /// Zero in a zone where the two give no positive curvature.
    Scalars inverse_curvature{};
    Scalars weight{};
  };

  void find_gradient();
  void find_conjugate_direction();
  /// Returns where the direction has the length of a Newton step.
  Flags find_quasi_newton_direction(int number);
  Scalars search_line(const Flags& is_scaled);

  Objective& objective_;
  const ZoneAlgebra& algebra_;
  ZoneVector gradient_;
  ZoneVector last_gradient_;
  ZoneVector direction_;
  ZoneVector start_;
  ZoneVector best_motion_;
  ZoneVector pulled_back_;
  /// The newest is first.
  std::deque<Secant> secants_;
};

}  // namespace oarlock::elastography
