#include "oarlock/device/buffer.h"

#include <limits>
#include <new>

#include "oarlock/device/backend.h"

namespace oarlock::detail {

std::shared_ptr<void> allocate(const Device& device, std::size_t count, std::size_t element_bytes) {
  if (count > std::numeric_limits<std::size_t>::max() / element_bytes) throw std::bad_alloc();
  const std::size_t bytes = count * element_bytes;
  return {device.backend().allocate(bytes),
          [device, bytes](void* handle) { device.backend().release(handle, bytes); }};
}

}  // namespace oarlock::detail
