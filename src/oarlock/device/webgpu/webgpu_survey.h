#pragma once

#include "oarlock/device/device_info.h"

namespace oarlock::webgpu {

/// `stack` is Vulkan or Metal.
Survey survey(Stack stack);

}  // namespace oarlock::webgpu
