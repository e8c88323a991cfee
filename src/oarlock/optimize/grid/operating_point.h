#pragma once

#include "oarlock/optimize/grid/formulation.h"
#include "oarlock/optimize/grid/optimal_power_flow.h"

namespace oarlock::optimize::grid {

/// The solution must be the model's, and the model of the formulation's core.
OperatingPoint read_operating_point(const Formulation& formulation, const Model& model,
                                    const Solution& solution);

}  // namespace oarlock::optimize::grid
