#include "oarlock/elastography/zones/descent.h"

namespace oarlock::elastography {
namespace {

constexpr int kSecants = 4;

}  // namespace

Descent::Descent(Objective& objective)
    : objective_(objective),
      algebra_(objective.algebra),
      gradient_(algebra_->make(Space::kMaterial)),
      last_gradient_(algebra_->make(Space::kMaterial)),
      direction_(algebra_->make(Space::kMaterial)),
      start_(algebra_->make(Space::kMaterial)),
      best_motion_(algebra_->make(Space::kMotion)),
      pulled_back_(algebra_->make(Space::kMotion)) {
  for (int k = 0; k < kSecants; ++k) {
    secants_.push_back({algebra_->make(Space::kMaterial), algebra_->make(Space::kMaterial)});
  }
}

Scalars Descent::step(Method method, int number) {
  objective_.waves.linearize(objective_.motion);
  if (number == 0) objective_.choose_weights();
  find_gradient();
  Flags is_scaled(false, algebra_.count());
  if (number == 0) {
    algebra_.scale(algebra_.all(-1), gradient_, direction_);
  } else if (method == Method::kConjugateGradient) {
    find_conjugate_direction();
  } else {
    is_scaled = find_quasi_newton_direction(number);
  }
  algebra_.copy(objective_.material, start_);
  return search_line(is_scaled);
}

void Descent::find_gradient() {
  std::swap(gradient_, last_gradient_);
  objective_.find_residual();
  algebra_.copy(objective_.residual, pulled_back_);
  objective_.waves.pull_back(pulled_back_, gradient_);
  objective_.linearize_penalties(objective_.material);
  objective_.add_penalty_gradient(objective_.material, gradient_);
  algebra_->multiply_parts(objective_.fitted, gradient_);
}

void Descent::find_conjugate_direction() {
  Scalars kept = (algebra_->dot(gradient_, gradient_) - algebra_->dot(gradient_, last_gradient_)) /
                 algebra_->dot(last_gradient_, last_gradient_);
  kept[!(kept > 0.0 && are_finite(kept))] = 0;
  algebra_->combine(algebra_.all(-1), gradient_, kept, direction_);
  const Selection uphill(algebra_);
  if (uphill.keep(algebra_->dot(direction_, gradient_) >= 0.0)) {
    algebra_.scale(algebra_.all(-1), gradient_, direction_);
  }
}

Flags Descent::find_quasi_newton_direction(int number) {
  std::rotate(secants_.begin(), secants_.end() - 1, secants_.end());
  Secant& newest = secants_.front();
  algebra_.copy(objective_.material, newest.step);
  algebra_.add(-1, start_, newest.step);
  algebra_.copy(gradient_, newest.change);
  algebra_.add(-1, last_gradient_, newest.change);
  const Scalars curvature = algebra_->dot(newest.step, newest.change);
  Flags is_convex = curvature > 0.0;
  newest.inverse_curvature = algebra_.all(0);
  assign_where(is_convex, 1.0 / curvature, newest.inverse_curvature);
  Scalars scale = algebra_.all(1);
  assign_where(is_convex, curvature / algebra_->dot(newest.change, newest.change), scale);

  // The two loops of Nocedal (1980).
  const int used = std::min(number, kSecants);
  algebra_.scale(algebra_.all(-1), gradient_, direction_);
  for (int k = 0; k < used; ++k) {
    Secant& secant = secants_[k];
    secant.weight = secant.inverse_curvature * algebra_->dot(secant.step, direction_);
    algebra_.add(-secant.weight, secant.change, direction_);
  }
  algebra_->combine(algebra_.all(0), gradient_, scale, direction_);
  for (int k = used - 1; k >= 0; --k) {
    const Secant& secant = secants_[k];
    const Scalars along = secant.inverse_curvature * algebra_->dot(secant.change, direction_);
    algebra_.add(secant.weight - along, secant.step, direction_);
  }
  return is_convex;
}

Scalars Descent::search_line(const Flags& is_scaled) {
  const SweepSettings& settings = objective_.settings();
  const Scalars slope = algebra_->dot(gradient_, direction_);
  const Selection downhill(algebra_);
  Scalars taken = algebra_.all(0);
  if (!downhill.keep(slope < 0.0)) return taken;
  const Scalars largest = algebra_->largest(direction_);
  const Scalars longest = double{settings.longest_step} / largest;
  Scalars first = double{settings.first_change} / largest;
  first[is_scaled] = 1;
  assign_where(first > longest, longest, first);
  const Scalars before = objective_.value();
  algebra_.copy(objective_.motion, best_motion_);

  Scalars best = before;
  Scalars length = first;
  {
    const Selection trying(algebra_);
    for (int trial = 0; trial < settings.trials; ++trial) {
      objective_.move(start_, length, direction_);
      objective_.waves.factor();
      const Flags is_solved = objective_.waves.solve(objective_.motion);
      length[!is_solved] = 0;
      if (!trying.keep(is_solved)) break;
      const Scalars value = objective_.value();
      if (const Selection better(algebra_); better.keep(value < best)) {
        assign_where(algebra_->selected(), value, best);
        algebra_.copy(objective_.motion, best_motion_);
      }
      // The least of the parabola with this value, and the value and slope at the start.
      const Scalars bend = (value - before - slope * length) / (length * length);
      Scalars next = -slope / (2.0 * bend);
      assign_where(!(bend > 0.0 && next < longest), longest, next);
      assign_where(algebra_->selected(), next, length);
    }
  }
  objective_.move(start_, length, direction_);
  algebra_.copy(best_motion_, objective_.motion);
  assign_where(algebra_->selected(), length / first, taken);
  return taken;
}

}  // namespace oarlock::elastography
