#pragma once

#include "oarlock/optimize/model/oracles/placed_oracle.h"

namespace oarlock::optimize {

/// Compares the derivatives that the solver gets from each oracle with central differences, at
/// every position, in or out of the patterns. `x` is the model's whole vector.
std::vector<DerivativeMismatch> find_mismatches(std::span<const PlacedOracle> oracles,
                                                std::span<const double> x, double tolerance);

}  // namespace oarlock::optimize
