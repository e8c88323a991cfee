// The back end of Vulkan and Metal. Handles are buffers. WebGPU has one queue for each device, so
// all streams share it, and one thread uses the device at a time.
#pragma once

#include <mutex>

#include "oarlock/device/gpu/gpu_backend.h"
#include "oarlock/device/webgpu/webgpu_api.h"

namespace oarlock::webgpu {

class WebGpuBackend final : public GpuBackend {
 public:
  WebGpuBackend(const DeviceInfo& info, Api api, Handle adapter, const Limits& limits);

  const Api& api() const { return api_; }
  Handle device() const { return device_; }
  const Limits& limits() const { return limits_; }

  /// Every function below needs this lock.
  std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// Throws DeviceError if wgpu has reported trouble since the last call.
  void check(const char* action);

  Owned create_buffer(Flags usage, std::size_t bytes);
  Owned create_encoder();

  /// Offsets and sizes are multiples of 4.
  void write(Handle buffer, std::size_t offset, const void* from, std::size_t bytes);
  void submit(const Owned& encoder, const char* action);
  void wait();

 private:
  /// What the callbacks heard. wgpu calls them inside the call that failed.
  struct Trouble {
    std::optional<std::string> loss;
    std::optional<std::string> error;
    Uint error_kind = 0;
  };

  void* allocate_block(std::size_t bytes) override;
  void free_block(void* handle) noexcept override;
  void drain() noexcept override;
  std::unique_ptr<Queue> make_queue() override;
  std::unique_ptr<Module> compile(ProgramText text) override;

  Api api_;
  Limits limits_;
  std::recursive_mutex mutex_;
  Trouble trouble_;
  Handle device_ = nullptr;
  Handle queue_ = nullptr;
};

}  // namespace oarlock::webgpu
