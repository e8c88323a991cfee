#pragma once

#include <string>
#include <vector>

#include "oarlock/device/cuda/compiler_api.h"

namespace oarlock::cuda {

/// NVRTC or hipRTC. It needs no driver.
class Compiler {
 public:
  /// Throws DeviceError if the library lacks a function.
  Compiler(const SharedLibrary& library, bool is_hip);

  /// 1000 × major + 10 × minor, as drivers give theirs.
  int version() const;

  /// NVRTC's compute capabilities, as 10 × major + minor.
  std::vector<int> targets() const;

  /// `target` is one such as `sm_90`, `compute_90` (for PTX) or `gfx942`. If it is empty, hipRTC
  /// takes the thread's current device. Throws DeviceError, with the compiler's log.
  std::string compile(const std::string& source, const std::string& target) const;

 private:
  CompilerApi api_;
};

}  // namespace oarlock::cuda
