#pragma once

#include "oarlock/core/error.h"
#include "oarlock/vectors/work.h"

namespace oarlock::vectors {

/// `step(gpu)`, where the work has a GPU that was named. Under `auto` there is no result if the
/// step has too few multiply-adds to repay a GPU, or if the GPU fails.
template <class Step>
auto on_gpu(const Work& work, double multiply_adds, const Step& step)
    -> std::optional<std::invoke_result_t<Step, const Device&>> {
  // About a fifth of a second of one thread's products of bytes.
  constexpr double kWorthAGpu = 2e10;
  const Device* const device = work.device();
  if (device == nullptr) return {};
  if (device->is_automatic() && multiply_adds < kWorthAGpu * work.threads()) return {};
  if (device->is_cpu()) return {};
  try {
    return step(*device);
  } catch (const DeviceError&) {
    if (!device->is_automatic()) throw;
    return {};
  }
}

}  // namespace oarlock::vectors
