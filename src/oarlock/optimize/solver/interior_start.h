#pragma once

#include "oarlock/optimize/solver/iterate.h"

namespace oarlock::optimize {

/// Bounds this large are no bounds.
inline constexpr double kInfiniteBound = 1e19;

/// Lists the bounds of v on the host, entry by entry, and moves a starting value inside each pair
/// (Wächter and Biegler, sections 3.5 and 3.6).
struct InteriorStart {
  explicit InteriorStart(Index entries);

  /// The bounds are the model's own, and `value` is already multiplied by `scale`.
  void add(double value, double lower, double upper, double scale);

  Array<double> v;
  Array<EntryBounds> entry_bounds;
  Array<Bound> bounds;
  Array<double> distance;
};

}  // namespace oarlock::optimize
