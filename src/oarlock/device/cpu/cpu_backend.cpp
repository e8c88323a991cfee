#include "oarlock/device/cpu/cpu_backend.h"

#include <cstring>

#include "oarlock/core/error.h"
#include "oarlock/core/host_memory.h"
#include "oarlock/core/text.h"
#include "oarlock/core/threads.h"

namespace oarlock {
namespace {

char* pointer(DeviceAddress address) {
  return static_cast<char*>(address.handle) + address.byte_offset;
}

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(Team team) : team_(team) {}

  Team team() const { return team_; }

  void upload(const void* from, DeviceAddress to, std::size_t bytes) override {
    std::memcpy(pointer(to), from, bytes);
  }
  void download(DeviceAddress from, void* to, std::size_t bytes) override {
    std::memcpy(to, pointer(from), bytes);
  }
  void copy(DeviceAddress from, DeviceAddress to, std::size_t bytes) override {
    std::memcpy(pointer(to), pointer(from), bytes);
  }
  void synchronize() override {}

 private:
  Team team_;
};

}  // namespace

void* CpuBackend::allocate(std::size_t bytes) { return allocate_host(bytes); }

void CpuBackend::release(void* handle, std::size_t bytes) noexcept { release_host(handle, bytes); }

std::unique_ptr<Queue> CpuBackend::make_queue() {
  return std::make_unique<CpuQueue>(Team(mode_ == Mode::kSerial ? 1 : num_threads()));
}

Team host_team(const Device& device) { return Team(device.name() == "serial" ? 1 : num_threads()); }

Team cpu_team(const Stream& stream) {
  const auto* queue = dynamic_cast<const CpuQueue*>(&stream.queue());
  if (queue == nullptr) {
    throw DeviceError(concat("this operation has no kernels for '", stream.device().name(), "'"));
  }
  return queue->team();
}

}  // namespace oarlock
