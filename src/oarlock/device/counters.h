#pragma once

#include <atomic>
#include <cstdint>

namespace oarlock {

/// What DeviceStatistics is read from.
struct Counters {
  std::atomic<std::uint64_t> vectors{0};
  std::atomic<std::uint64_t> cpu_nanoseconds{0};
  std::atomic<std::uint64_t> gpu_nanoseconds{0};
  std::atomic<std::uint64_t> launches{0};
  std::atomic<std::uint64_t> transferred_bytes{0};
  std::atomic<std::uint64_t> waits{0};

  void add_time(bool on_cpu, double seconds) {
    (on_cpu ? cpu_nanoseconds : gpu_nanoseconds) += static_cast<std::uint64_t>(seconds * 1e9);
  }
};

}  // namespace oarlock
