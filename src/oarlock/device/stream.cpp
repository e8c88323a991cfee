#include "oarlock/device/stream.h"

#include <stdexcept>

#include "oarlock/core/text.h"
#include "oarlock/device/backend.h"

namespace oarlock {

Stream::Stream(Device device)
    : device_(std::move(device)), queue_(device_.backend().make_queue()) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

void Stream::synchronize() { queue_->synchronize(); }

void Stream::require_one_size(const char* operation, std::size_t from, std::size_t to) {
  if (from != to) {
    throw std::invalid_argument(
        concat(operation, ": the source has ", from, " elements but the destination has ", to));
  }
}

void Stream::upload_bytes(const void* from, DeviceAddress to, std::size_t bytes) {
  if (bytes > 0) queue_->upload(from, to, bytes);
}

void Stream::download_bytes(DeviceAddress from, void* to, std::size_t bytes) {
  if (bytes > 0) queue_->download(from, to, bytes);
}

void Stream::copy_bytes(DeviceAddress from, DeviceAddress to, std::size_t bytes) {
  if (bytes > 0) queue_->copy(from, to, bytes);
}

}  // namespace oarlock
