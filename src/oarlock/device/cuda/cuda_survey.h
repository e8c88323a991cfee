#pragma once

#include "oarlock/device/device_info.h"

namespace oarlock::cuda {

Survey survey();

}  // namespace oarlock::cuda
