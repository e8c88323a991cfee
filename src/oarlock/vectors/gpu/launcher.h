#pragma once

#include "oarlock/device/kernel/kernel.h"
#include "oarlock/vectors/gpu/operand.h"
#include "oarlock/vectors/job.h"

namespace oarlock::vectors {

/// Queues a job's kernels for one pair of chunks at a time.
class Launcher {
 public:
  /// Throws DeviceError if rows of this many elements are too long for the device.
  Launcher(const Job& job, const Device& device, std::size_t most_elements);

  /// Takes the first chunk of vectors, before any launch.
  void prepare(Stream& stream, const Chunk& vectors);

  void launch(Stream& stream, const Chunk& queries, const Chunk& vectors, BufferView<float> results,
              std::size_t stride) const;

  /// For results that stay on the device. Waits for the stream, and throws NotFinite.
  void finish(Stream& stream) const;

 private:
  void launch_dense(Stream& stream, const Chunk& queries, const Chunk& vectors,
                    BufferView<float> results, std::size_t stride) const;

  const Job& job_;
  int tile_;
  float sign_;
  Program program_;
  Buffer<float> centre_;
  Buffer<std::uint32_t> faulty_;
};

}  // namespace oarlock::vectors
