#pragma once

#include "oarlock/core/error.h"
#include "oarlock/core/text.h"
#include "oarlock/device/device.h"

namespace oarlock::optimize {

/// The device that a model runs on when it is given this one. Throws DeviceError for a named GPU
/// that has no double precision.
inline Device device_for_models(const Device& device) {
  if (device.is_automatic()) return Device("cpu");
  if (device.has_double()) return device;
  throw DeviceError(
      concat("the optimizer needs double precision, which '", device.name(), "' lacks"));
}

}  // namespace oarlock::optimize
