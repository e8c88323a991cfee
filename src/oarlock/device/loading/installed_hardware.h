#pragma once

#include <vector>

#include "oarlock/device/device_info.h"

namespace oarlock {

/// The makers of the GPUs that this process may open, whatever libraries there are. Linux only.
std::vector<Vendor> installed_gpu_vendors();

/// Whether the kernel offers AMD's compute interface, which HIP needs.
bool has_amd_compute_driver();

}  // namespace oarlock
