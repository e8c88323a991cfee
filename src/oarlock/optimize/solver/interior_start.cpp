#include "oarlock/optimize/solver/interior_start.h"

#include <algorithm>
#include <cmath>

namespace oarlock::optimize {
namespace {

/// Bounds move out by this share of their size, so that the interior is never empty.
constexpr double kRelaxation = 1e-8;
/// A start keeps this share of the bound's size, or of the gap between two, away from it.
constexpr double kPush = 1e-2;

double size_of(double bound) { return std::max(1.0, std::abs(bound)); }

}  // namespace

InteriorStart::InteriorStart(Index entries) {
  v.reserve(entries);
  entry_bounds.reserve(entries);
}

void InteriorStart::add(double value, double lower, double upper, double scale) {
  if (lower == upper) {
    v.push_back(scale * lower);
    entry_bounds.push_back({EntryBounds::kFixed, EntryBounds::kFixed});
    return;
  }
  const bool has_lower = lower > -kInfiniteBound;
  const bool has_upper = upper < kInfiniteBound;
  lower = scale * (lower - kRelaxation * size_of(lower));
  upper = scale * (upper + kRelaxation * size_of(upper));
  if (has_lower) value = std::max(value, lower + kPush * std::min(size_of(lower), upper - lower));
  if (has_upper) value = std::min(value, upper - kPush * std::min(size_of(upper), upper - lower));

  const auto add_bound = [&](double bound, std::int16_t sign) {
    const auto damped = static_cast<std::int16_t>(has_lower != has_upper ? 1 : 0);
    bounds.push_back({bound, static_cast<Index>(v.size()), sign, damped});
    distance.push_back(sign * (value - bound));
    return static_cast<Index>(bounds.size()) - 1;
  };
  entry_bounds.push_back(
      {has_lower ? add_bound(lower, 1) : kNone, has_upper ? add_bound(upper, -1) : kNone});
  v.push_back(value);
}

}  // namespace oarlock::optimize
