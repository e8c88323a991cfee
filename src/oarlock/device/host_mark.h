#pragma once

#include <chrono>

#include "oarlock/device/backend.h"

namespace oarlock {

/// The mark of a queue whose work is done when the mark is made.
class HostMark final : public Mark {
 public:
  void wait() override {}
  double seconds_since(const Mark& earlier) const override {
    const auto start = static_cast<const HostMark&>(earlier).time_;
    return std::chrono::duration<double>(time_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

}  // namespace oarlock
