// The CPU as a device. Its handles are host pointers, and its work is done when a call returns.
#pragma once

#include <span>

#include "oarlock/core/team.h"
#include "oarlock/device/backend.h"
#include "oarlock/device/stream.h"

namespace oarlock {

class CpuBackend final : public Backend {
 public:
  enum class Mode { kSerial, kThreaded };

  explicit CpuBackend(Mode mode) : mode_(mode), name_(mode == Mode::kSerial ? "serial" : "cpu") {}

  const std::string& name() const override { return name_; }
  void* allocate(std::size_t bytes) override;
  void release(void* handle, std::size_t bytes) noexcept override;
  std::unique_ptr<Queue> make_queue() override;

 private:
  Mode mode_;
  std::string name_;
};

/// The threads for work that prepares a job for this device on the host.
Team host_team(const Device& device);

/// The threads of a CPU stream, fixed when the stream was made. Throws DeviceError for any other.
Team cpu_team(const Stream& stream);

/// The elements of a view that lies on the CPU.
template <class T>
T* cpu_data(BufferView<T> view) {
  const DeviceAddress address = view.address();
  return reinterpret_cast<T*>(static_cast<char*>(address.handle) + address.byte_offset);
}

template <class T>
std::span<T> cpu_span(BufferView<T> view) {
  return {cpu_data(view), view.size()};
}

/// Host memory as a view on the CPU device.
template <class T>
BufferView<T> cpu_view(std::span<T> memory) {
  return {{memory.data(), 0}, memory.size()};
}

}  // namespace oarlock
