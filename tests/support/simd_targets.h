#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace oarlock {

/// Runs `body` once for each SIMD target that is both compiled and supported here.
template <class Body>
void for_each_simd_target(const Body& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace oarlock
