#include "oarlock/optimize/solver/phase.h"

namespace oarlock::optimize {

Phase::Outcome Phase::advance() {
  // A step on trust can lead where nothing can be computed.
  const auto unless_retreating = [&](Outcome failure) {
    return line_search.retreat(step_) ? Outcome::kMoved : failure;
  };
  if (!std::isfinite(iterate.errors.dual_sum)) return unless_retreating(Outcome::kInvalidNumber);
  if (!update_barrier()) return Outcome::kStalled;
  switch (newton.solve(iterate, barrier, step_)) {
    case Newton::Outcome::kInvalidNumber: return unless_retreating(Outcome::kInvalidNumber);
    case Newton::Outcome::kFailed: return unless_retreating(Outcome::kNoDirection);
    case Newton::Outcome::kFound: break;
  }
  if (newton.are_rows_inconsistent()) return Outcome::kNoAcceptableLength;
  return line_search.advance(step_) ? Outcome::kMoved : Outcome::kNoAcceptableLength;
}

bool Phase::update_barrier() {
  if (adaptive && !line_search.is_stalled() && adaptive->update(iterate, barrier)) {
    line_search.restart();
    return true;
  }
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
