#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>

#include "oarlock/device/buffer.h"
#include "oarlock/device/device.h"

namespace oarlock {

class Queue;

/// Work on one device, done in the order that it was asked for. One thread uses it at a time.
/// Both sides of a transfer must have one size, or it throws std::invalid_argument.
class Stream {
 public:
  explicit Stream(Device device);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  const Device& device() const { return device_; }

  /// `from` may be changed as soon as the call returns.
  template <class T>
  void upload(std::type_identity_t<std::span<const T>> from, BufferView<T> to) {
    require_one_size("upload", from.size(), to.size());
    upload_bytes(from.data(), to.address(), from.size_bytes());
  }

  /// A new buffer that holds the elements of a contiguous container.
  template <class Container>
  auto upload(const Container& from) {
    Buffer<typename Container::value_type> buffer(device_, std::size(from));
    upload(from, buffer);
    return buffer;
  }

  /// Waits for the work before it.
  template <class T>
  void download(BufferView<T> from, std::span<std::remove_const_t<T>> to) {
    require_one_size("download", from.size(), to.size());
    download_bytes(from.address(), to.data(), to.size_bytes());
  }

  /// The two views must not overlap.
  template <class T>
  void copy(std::type_identity_t<BufferView<const T>> from, BufferView<T> to) {
    require_one_size("copy", from.size(), to.size());
    copy_bytes(from.address(), to.address(), to.size() * sizeof(T));
  }

  /// Waits until all work so far is done.
  void synchronize();

  /// For the library's own use.
  Queue& queue() const { return *queue_; }

 private:
  static void require_one_size(const char* operation, std::size_t from, std::size_t to);
  void upload_bytes(const void* from, DeviceAddress to, std::size_t bytes);
  void download_bytes(DeviceAddress from, void* to, std::size_t bytes);
  void copy_bytes(DeviceAddress from, DeviceAddress to, std::size_t bytes);

  Device device_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace oarlock
