// The back end of OpenCL. Handles are memory objects.
#pragma once

#include <mutex>
#include <vector>

#include "oarlock/device/gpu/gpu_backend.h"
#include "oarlock/device/opencl/opencl_api.h"

namespace oarlock::opencl {

class OpenClBackend final : public GpuBackend {
 public:
  OpenClBackend(const DeviceInfo& info, Api api, Handle device);

  const Api& api() const { return api_; }
  Handle device() const { return device_; }
  Handle context() const { return context_; }

  /// Throws DeviceError unless `result` is success.
  void check(Result result, const char* action);

  /// The same for a call that waits, whose failure is that of earlier work.
  void check_wait(Result result);

  /// Owns one of OpenCL's objects, which `end` releases.
  std::shared_ptr<void> owned(Handle handle, Function<Result(Handle)> end) const;

  std::optional<BorrowedMemory> borrow(const void* memory, std::size_t bytes) override;

 private:
  void* allocate_block(std::size_t bytes) override;
  void free_block(void* handle) noexcept override;
  void drain() noexcept override;
  std::unique_ptr<Queue> make_queue() override;
  std::unique_ptr<Module> compile(ProgramText text) override;

  Api api_;
  Handle device_;
  Handle context_;
  std::mutex queues_mutex_;
  std::vector<std::weak_ptr<void>> queues_;
};

std::string device_text(const Api& api, Handle device, Uint which);

}  // namespace oarlock::opencl
