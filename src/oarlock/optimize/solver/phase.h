#pragma once

#include <optional>

#include "oarlock/optimize/solver/adaptive_barrier.h"
#include "oarlock/optimize/solver/line_search.h"

namespace oarlock::optimize {

/// The interior-point iteration on one problem. The solve has one, and restoration another.
class Phase {
 public:
  enum class Outcome {
    kMoved,
    kStalled,  ///< the steps are below rounding, and μ can fall no further
    kNoDirection,
    kNoAcceptableLength,
    kInvalidNumber,
  };

  Phase(const Context& context, Problem& its_problem, const Barrier& first_barrier)
      : problem(its_problem),
        iterate(context.device(), problem.layout()),
        barrier(first_barrier),
        newton(context, problem),
        line_search(context, problem, newton, iterate, barrier),
        step_(context.device(), problem.layout()) {}
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;

  /// One iteration. The iterate must be evaluated and differentiated, and is so afterwards.
  Outcome advance();

  Problem& problem;
  Iterate iterate;
  Barrier barrier;
  Newton newton;
  LineSearch line_search;
  /// Without it, μ only falls.
  std::optional<AdaptiveBarrier> adaptive;

 private:
  bool update_barrier();

  Step step_;
};

}  // namespace oarlock::optimize
