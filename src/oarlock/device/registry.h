// The process's record of each GPU stack: what was found, and what has been opened.
#pragma once

#include <optional>
#include <vector>

#include "oarlock/device/device_info.h"

namespace oarlock {

struct KnownDevice {
  DeviceInfo info;
  std::optional<Obstacle> obstacle;
};

struct KnownStack {
  std::vector<KnownDevice> devices;
  /// Why there are no devices, if there are none.
  Obstacle obstacle;
};

/// Loads the stack's libraries on the first call, and opens no device.
KnownStack known_stack(Stack stack);

/// Makes the next call look again for whatever was missing, which may have been installed since.
void forget_missing_libraries();

/// Opens and tests the device on the first call. Throws DeviceError, with the reason, if it fails.
GpuBackend& open_backend(Stack stack, int index);

}  // namespace oarlock
