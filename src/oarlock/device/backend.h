// What a kind of processor supplies to Device, Buffer and Stream.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "oarlock/device/buffer.h"

namespace oarlock {

/// An ordered queue of work. Sizes are in bytes, and Stream has checked them.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void upload(const void* from, DeviceAddress to, std::size_t bytes) = 0;
  virtual void download(DeviceAddress from, void* to, std::size_t bytes) = 0;
  virtual void copy(DeviceAddress from, DeviceAddress to, std::size_t bytes) = 0;
  virtual void synchronize() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual const std::string& name() const = 0;
  /// Returns a handle that only this back end interprets.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* handle, std::size_t bytes) noexcept = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

}  // namespace oarlock
