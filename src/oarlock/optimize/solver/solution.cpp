#include "oarlock/optimize/solver/solution.h"

#include "oarlock/core/text.h"
#include "oarlock/optimize/model/model_data.h"

namespace oarlock::optimize {

using Kind = BlockInfo::Kind;

std::string_view to_string(Status status) {
  switch (status) {
    case Status::kOptimal: return "optimal";
    case Status::kAcceptable: return "acceptable";
    case Status::kInfeasible: return "infeasible";
    case Status::kUnbounded: return "unbounded";
    case Status::kIterationLimit: return "iteration_limit";
    case Status::kTimeLimit: return "time_limit";
    default: return "failed";
  }
}

std::string_view describe(Status status) {
  switch (status) {
    case Status::kOptimal: return "Optimal Solution Found.";
    case Status::kAcceptable: return "Solved To Acceptable Level.";
    case Status::kInfeasible:
      return "Converged to a point of local infeasibility. Problem may be infeasible.";
    case Status::kUnbounded: return "Iterates diverging; problem might be unbounded.";
    case Status::kIterationLimit: return "Maximum Number of Iterations Exceeded.";
    case Status::kTimeLimit: return "Maximum wallclock time exceeded.";
    case Status::kSmallStep: return "Search Direction is becoming Too Small.";
    case Status::kRestorationFailed: return "Restoration Failed!";
    case Status::kInvalidNumber: return "Invalid number in NLP function or derivative detected.";
    case Status::kStepFailed: break;
  }
  return "Error in step computation.";
}

std::span<const double> Solution::operator[](const Block& block) const {
  return part_of(std::span(x), block, Kind::kVariable, owner.get());
}

std::span<const double> Solution::multipliers(const Constraint& constraint) const {
  return part_of(std::span(y), constraint, Kind::kConstraint, owner.get());
}

std::span<const double> Solution::lower_multipliers(const Block& block) const {
  return part_of(std::span(z_lower), block, Kind::kVariable, owner.get());
}

std::span<const double> Solution::upper_multipliers(const Block& block) const {
  return part_of(std::span(z_upper), block, Kind::kVariable, owner.get());
}

std::string Solution::summary() const {
  return formatted(
             "Number of Iterations....: %d\n"
             "Objective...............: %.16e\n"
             "Dual infeasibility......: %.3e\n"
             "Constraint violation....: %.3e\n"
             "Complementarity.........: %.3e\n"
             "Factorizations..........: %d (%d with pivoting)\n"
             "Seconds.................: %.3f (functions %.3f, factorizations %.3f, solves %.3f)\n",
             iterations, objective, dual_infeasibility, primal_infeasibility, complementarity,
             statistics.factorizations, statistics.pivot_searches, seconds,
             statistics.evaluation_seconds, statistics.factor_seconds,
             statistics.triangular_seconds) +
         concat("\nEXIT: ", describe(status));
}

}  // namespace oarlock::optimize
