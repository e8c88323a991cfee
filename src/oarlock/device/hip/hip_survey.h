#pragma once

#include "oarlock/device/device_info.h"

namespace oarlock::hip {

Survey survey();

}  // namespace oarlock::hip
