#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "oarlock/core/system.h"

namespace oarlock {

/// A mutex that a forked child finds unlocked, although a thread of its parent held it.
/// Waiting polls, so it is for locks that are rarely fought over.
class ForkSafeMutex {
 public:
  void lock() {
    const long self = process_id();
    while (holder_.exchange(self, std::memory_order_acquire) == self) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<long> holder_{0};
};

}  // namespace oarlock
