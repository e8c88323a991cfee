#pragma once

#include "oarlock/optimize/solver/solution.h"
#include "oarlock/optimize/solver/workspace.h"

namespace oarlock::optimize {

/// What goes in `Solution::faulty_rows`. The evaluator and the structure are the workspace's.
std::vector<FaultyRow> find_faulty_rows(Workspace& workspace, Evaluator& evaluator,
                                        const Structure& structure, const Numbers& numbers,
                                        const Solution& solution);

}  // namespace oarlock::optimize
