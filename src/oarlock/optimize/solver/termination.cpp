#include "oarlock/optimize/solver/termination.h"

#include "oarlock/optimize/solver/barrier.h"

namespace oarlock::optimize {
namespace {

constexpr double kNearlyFeasible = 1e-4;
constexpr double kDivergedObjective = 1e20;

}  // namespace

std::optional<Status> Termination::check(const Iterate& iterate) {
  // First, since gradients can fade along the way to infinity.
  if (has_diverged(iterate)) return Status::kUnbounded;
  const Tolerances optimal{options_.tol, std::min(kFeasible, options_.constr_viol_tol),
                           options_.dual_inf_tol, options_.compl_inf_tol};
  if (meets(iterate, optimal)) return Status::kOptimal;

  acceptable_streak_ = is_acceptable(iterate) ? acceptable_streak_ + 1 : 0;
  if (options_.acceptable_iter > 0 && acceptable_streak_ >= options_.acceptable_iter) {
    return Status::kAcceptable;
  }
  return std::nullopt;
}

bool Termination::has_diverged(const Iterate& iterate) {
  const double objective = iterate.point.merit.objective;
  if (!first_objective_) {
    first_objective_ = objective;
    first_size_ = iterate.errors.largest_variable;
  }
  if (objective >= *first_objective_) return false;
  // A start beyond the threshold has not diverged yet.
  const double threshold = options_.diverging_iterates_tol;
  if (iterate.errors.largest_variable > std::max(threshold, 1e3 * first_size_)) return true;
  return objective < -std::max(kDivergedObjective, threshold) *
                         std::max(1.0, std::abs(*first_objective_)) &&
         problem_.violation(iterate.point).relative <= kFeasible;
}

bool Termination::is_acceptable(const Iterate& iterate) const {
  return meets(iterate, {options_.acceptable_tol,
                         std::min(kNearlyFeasible, options_.acceptable_constr_viol_tol),
                         options_.acceptable_dual_inf_tol, options_.acceptable_compl_inf_tol});
}

double Termination::complementarity_needed() const {
  return std::min(options_.tol, options_.compl_inf_tol * std::abs(problem_.objective_scale()));
}

bool Termination::meets(const Iterate& iterate, const Tolerances& tolerances) const {
  const double scale = std::abs(problem_.objective_scale());
  return std::isfinite(iterate.errors.dual_sum) &&
         optimality_error(iterate, 0) <= tolerances.scaled &&
         iterate.errors.dual <= tolerances.dual * scale &&
         iterate.errors.greatest_product <= tolerances.complementarity * scale &&
         problem_.violation(iterate.point).relative <= tolerances.violation;
}

}  // namespace oarlock::optimize
