#pragma once

#include "oarlock/device/device_info.h"

namespace oarlock::opencl {

Survey survey();

}  // namespace oarlock::opencl
