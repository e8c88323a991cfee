#pragma once

#include <memory>

#include "oarlock/device/device.h"
#include "oarlock/elastography/zones/zone_runner.h"

namespace oarlock::elastography {

/// A runner on these devices, for sweeps of about so many zones. None stands for those of the pool,
/// or else the default one. Throws std::invalid_argument if the CPU is one of several, and
/// DeviceError for a GPU that cannot serve, unless it came from `auto`.
std::unique_ptr<ZoneRunner> make_runner(const ZoneProblem& problem, std::vector<Device> devices,
                                        std::size_t zones);

}  // namespace oarlock::elastography
