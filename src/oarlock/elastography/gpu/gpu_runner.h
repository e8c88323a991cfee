#pragma once

#include <memory>

#include "oarlock/device/device.h"
#include "oarlock/elastography/zones/zone_runner.h"

namespace oarlock::elastography {

/// A batch on each of the devices, each with a thread and a stream of its own. A device may be
/// named more than once. Together they hold about `zones` at a time, or as many as fit in their
/// free memory, under its cap. Throws OutOfDeviceMemory if a device has no room for one.
std::unique_ptr<ZoneRunner> make_gpu_runner(const ZoneProblem& problem,
                                            std::span<const Device> devices, std::size_t zones);

}  // namespace oarlock::elastography
