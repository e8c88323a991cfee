#pragma once

#include <array>

#include "oarlock/device/backend.h"

namespace oarlock {

/// A queue whose transfers pass through a ring of pinned blocks. The host fills or empties one
/// while the device moves another, and an upload returns before the device has it.
class StagedQueue : public Queue {
 public:
  void upload(const void* from, DeviceAddress to, std::size_t bytes) override;
  void download(DeviceAddress from, void* to, std::size_t bytes) override;

 protected:
  virtual std::shared_ptr<void> allocate_pinned(std::size_t bytes) = 0;
  virtual void start_upload(const void* pinned, DeviceAddress to, std::size_t bytes) = 0;
  virtual void start_download(DeviceAddress from, void* pinned, std::size_t bytes) = 0;

 private:
  struct Slot {
    std::shared_ptr<void> memory;
    std::size_t size = 0;
    std::shared_ptr<Mark> last_use;

    void wait();
  };

  Slot& next_slot(std::size_t bytes);

  std::array<Slot, 4> slots_;
  std::size_t turn_ = 0;
};

}  // namespace oarlock
