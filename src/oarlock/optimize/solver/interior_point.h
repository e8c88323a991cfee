// The primal-dual interior-point method with a filter line search of A. Wächter and L. T. Biegler,
// Mathematical Programming 106 (2006). Section and equation numbers in this folder are that
// paper's. The method touches vectors only through Kernels, Evaluator and LinearSolver.
#pragma once

#include "oarlock/optimize/model/program.h"
#include "oarlock/optimize/solver/options.h"
#include "oarlock/optimize/solver/solution.h"

namespace oarlock::optimize {

Solution solve_interior_point(const ModelData& data, const Program& program,
                              const SolveOptions& options);

}  // namespace oarlock::optimize
