#pragma once

#include "oarlock/core/error.h"
#include "oarlock/core/text.h"
#include "oarlock/device/device.h"

namespace oarlock::optimize {

/// The device that a model runs on when it is given this one. Throws DeviceError for a named GPU.
inline Device device_for_models(const Device& device) {
  if (device.is_automatic()) return Device("cpu");
  if (device.is_cpu()) return device;
  throw DeviceError(concat("the optimizer has no kernels for '", device.name(),
                           "'; it runs on 'cpu' and 'serial'"));
}

}  // namespace oarlock::optimize
