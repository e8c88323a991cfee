#include "oarlock/optimize/solver/options.h"

#include <cmath>
#include <stdexcept>

#include "oarlock/core/text.h"

namespace oarlock::optimize {

void SolveOptions::validate() const {
  const auto require = [](bool holds, const char* name, const char* rule, double value) {
    if (!holds) throw std::invalid_argument(concat(name, " must be ", rule, ", not ", value));
  };
  const auto require_positive = [&](const char* name, double value) {
    require(value > 0 && std::isfinite(value), name, "a positive number", value);
  };
  require_positive("tol", tol);
  require_positive("constr_viol_tol", constr_viol_tol);
  require_positive("dual_inf_tol", dual_inf_tol);
  require_positive("compl_inf_tol", compl_inf_tol);
  require_positive("acceptable_tol", acceptable_tol);
  require_positive("mu_init", mu_init);
  require(max_wall_time >= 0, "the time limit", "0 or more seconds", max_wall_time);
  require(acceptable_iter >= 0, "acceptable_iter", "0 or more", acceptable_iter);
  require(max_iter >= 0, "max_iter", "0 or more", max_iter);
  require(print_level >= 0, "print_level", "0 or more", print_level);
  if (mu_strategy != "monotone" && mu_strategy != "adaptive") {
    throw std::invalid_argument(
        concat("mu_strategy must be monotone or adaptive, not '", mu_strategy, "'"));
  }
  if (linear_solver != "auto" && linear_solver != "ldl" && linear_solver != "cudss" &&
      linear_solver != "host") {
    throw std::invalid_argument(
        concat("linear_solver must be auto, ldl, cudss or host, not '", linear_solver, "'"));
  }
}

}  // namespace oarlock::optimize
