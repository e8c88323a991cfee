#pragma once

#include "oarlock/optimize/solver/kernels.h"

namespace oarlock::optimize {

std::unique_ptr<Kernels> make_gpu_kernels(Stream& stream, const Program& program);

}  // namespace oarlock::optimize
