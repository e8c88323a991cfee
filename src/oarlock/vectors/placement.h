// Which processor does a job.
#pragma once

#include "oarlock/vectors/job.h"

namespace oarlock::vectors {

/// The GPU that holds any of the job's memory. Throws std::invalid_argument if there are two, or if
/// `wanted` names another device.
std::optional<Device> holding_gpu(const Job& job, const std::optional<Device>& wanted);

/// Whether the GPU of an `auto` device is likely to finish a job on host memory before the CPU.
/// Where no GPU could, none is looked for.
bool is_worth_a_gpu(const Job& job, const Device& automatic);

}  // namespace oarlock::vectors
