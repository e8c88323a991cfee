// A quasi-Newton estimate in place of all of a model's second derivatives.
#pragma once

#include "oarlock/optimize/model/evaluator.h"

namespace oarlock::optimize {

/// The program with an empty Hessian, and an estimate from the last so many steps.
Program with_estimated_hessian(Program program, int steps);

/// Makes an evaluator of such a program give that estimate, as a diagonal and `hessian_rest`.
/// That of any other program is returned as it is.
std::unique_ptr<Evaluator> with_estimate(std::unique_ptr<Evaluator> exact, Stream& stream,
                                         const Program& program);

}  // namespace oarlock::optimize
