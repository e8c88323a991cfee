#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace oarlock {

class Backend;

/// A processor that work can run on. Copies are cheap and name the same processor.
class Device {
 public:
  /// `serial` is the CPU on the calling thread, and `cpu` is the CPU on `num_threads()` threads.
  /// `auto` is the best device present. Throws std::invalid_argument for an unknown name, and
  /// DeviceError for a known back end that cannot be used.
  explicit Device(std::string_view name = "auto");

  /// The name of the device itself, never `auto`.
  const std::string& name() const;

  bool operator==(const Device& other) const { return backend_ == other.backend_; }

  /// For the library's own use.
  Backend& backend() const { return *backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

}  // namespace oarlock
