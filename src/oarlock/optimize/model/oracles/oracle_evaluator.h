#pragma once

#include "oarlock/optimize/model/evaluator.h"

namespace oarlock::optimize {

/// An evaluator that computes the terms of the program's oracles on the host, and leaves the tapes
/// and all sums to `tapes`. It must not outlive `stream` or `program`.
std::unique_ptr<Evaluator> with_oracles(std::unique_ptr<Evaluator> tapes, Stream& stream,
                                        const Program& program);

}  // namespace oarlock::optimize
