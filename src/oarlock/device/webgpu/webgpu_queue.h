#pragma once

#include "oarlock/device/webgpu/webgpu_backend.h"

namespace oarlock::webgpu {

/// WebGPU moves whole 32-bit words, so the ends of other ranges pass through the host.
class WebGpuQueue final : public Queue {
 public:
  explicit WebGpuQueue(WebGpuBackend& backend) : backend_(backend) {}

  void upload(const void* from, DeviceAddress to, std::size_t bytes) override;
  void download(DeviceAddress from, void* to, std::size_t bytes) override;
  void copy(DeviceAddress from, DeviceAddress to, std::size_t bytes) override;
  void synchronize() override;
  std::shared_ptr<Mark> record() override;
  void wait(Mark& /*mark*/) override {}

 private:
  void upload_part_of_word(const void* from, DeviceAddress to, std::size_t bytes);
  void download_piece(DeviceAddress from, void* to, std::size_t bytes);
  void copy_words(DeviceAddress from, DeviceAddress to, std::size_t bytes);

  WebGpuBackend& backend_;
  /// wgpu stages each upload in host memory until the device has it.
  std::size_t staged_bytes_ = 0;
};

}  // namespace oarlock::webgpu
