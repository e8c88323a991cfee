#pragma once

#include "oarlock/optimize/formats/nl.h"
#include "oarlock/optimize/formats/nl/problem.h"

namespace oarlock::optimize::nl {

/// Throws std::invalid_argument for crossed bounds.
NlModel build(const Problem& problem, const Device& device);

/// Turns AMPL's dual values into multipliers, and back.
inline double dual_sign(const Problem& problem) { return problem.minimize ? -1 : 1; }

}  // namespace oarlock::optimize::nl
