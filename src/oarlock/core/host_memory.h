#pragma once

#include <cstddef>

namespace oarlock {

/// The alignment of all host memory: a cache line, and the widest SIMD vector in use.
inline constexpr std::size_t kHostAlignment = 64;

/// Uninitialized memory. Throws std::bad_alloc.
///
/// On Linux, large blocks are cut from regions of huge pages. A solve touches most of its memory
/// only a few times, so that faults on 4 KB pages would cost as much as the arithmetic. Up to
/// 128 MB stay with the process after they are released.
void* allocate_host(std::size_t bytes);

/// `bytes` must be the size that was asked for.
void release_host(void* memory, std::size_t bytes) noexcept;

/// Returns released memory to the system, after a job that is not likely to come again soon.
void trim_host_memory();

/// Work for an idle thread: takes about 0.1 ms of the page faults that the busy one would meet.
/// Returns false if there are none to take.
bool fault_ahead();

}  // namespace oarlock
