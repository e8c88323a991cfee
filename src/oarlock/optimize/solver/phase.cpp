#include "oarlock/optimize/solver/phase.h"

namespace oarlock::optimize {

Phase::Outcome Phase::advance() {
  if (!std::isfinite(iterate.errors.dual_sum)) return Outcome::kInvalidNumber;
  if (!update_barrier()) return Outcome::kStalled;
  switch (newton.solve(iterate, barrier, step_)) {
    case Newton::Outcome::kInvalidNumber: return Outcome::kInvalidNumber;
    case Newton::Outcome::kFailed: return Outcome::kNoDirection;
    case Newton::Outcome::kFound: break;
  }
  if (newton.are_rows_inconsistent()) return Outcome::kNoAcceptableLength;
  return line_search.advance(step_) ? Outcome::kMoved : Outcome::kNoAcceptableLength;
}

bool Phase::update_barrier() {
  while (line_search.is_stalled() || barrier.is_solved(iterate)) {
    if (!barrier.decrease()) return !line_search.is_stalled();
    line_search.restart();
    if (problem.follow_barrier(barrier.mu())) {
      problem.evaluate(iterate.point);
      problem.differentiate(iterate, barrier.mu());
    }
  }
  return true;
}

}  // namespace oarlock::optimize
