#pragma once

#include <optional>

#include "oarlock/optimize/solver/options.h"
#include "oarlock/optimize/solver/scaled_problem.h"

namespace oarlock::optimize {

/// A row counts as met within this share of max(1, |bound|), unscaled.
inline constexpr double kFeasible = 1e-6;

/// Decides from the iterate whether the solve is over.
class Termination {
 public:
  Termination(const ScaledProblem& problem, const SolveOptions& options)
      : problem_(problem), options_(options) {}

  /// Call once for each iteration.
  std::optional<Status> check(const Iterate& iterate);

  bool is_acceptable(const Iterate& iterate) const;

  /// The scaled complementarity that an optimal point has.
  double complementarity_needed() const;

 private:
  /// The scaled error is under `scaled`, and the others are the unscaled ones' limits.
  struct Tolerances {
    double scaled;
    double violation;
    double dual;
    double complementarity;
  };

  bool has_diverged(const Iterate& iterate);
  bool meets(const Iterate& iterate, const Tolerances& tolerances) const;

  const ScaledProblem& problem_;
  const SolveOptions& options_;
  int acceptable_streak_ = 0;
  std::optional<double> first_objective_;
  double first_size_ = 0;
};

}  // namespace oarlock::optimize
