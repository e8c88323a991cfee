#pragma once

#include "oarlock/vectors/index/contents.h"
#include "oarlock/vectors/index/mirror/device_graph.h"

namespace oarlock::vectors {

/// What one GPU has of an index: a run of its slots, which may be all, and the structure over them.
/// Any number of searches may read it, while nothing changes it or the contents.
class Shard {
 public:
  /// As many slots as a kernel can be given.
  struct Part {
    Block slots;
    /// None if the rows stay on the host, and pass through the device for each search.
    std::optional<DeviceRows> rows = {};
    /// A bit for each slot.
    Buffer<Word> live = {};
    std::optional<DeviceLists> lists = {};
  };

  /// The slots may reach past those of the contents, which leaves room to grow. The contents have
  /// rows. Throws OutOfDeviceMemory if they do not fit, unless the index is flat.
  Shard(const Device& gpu, const Contents& contents, Block slots, const Work& work);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;

  /// Whether so many slots can all stay on the device.
  static bool fits(const Device& gpu, const Contents& contents, std::size_t slots);

  /// Takes the rows that the contents have gained, as far as they lie in its slots.
  void follow(const Contents& contents, const Work& work);

  /// Copies again whether these rows are live. They are in increasing order.
  void refresh(const Contents& contents, std::span<const Index> rows);

  /// A part that is not held, with its rows on their way.
  Part fetch(Stream& stream, const Contents& contents, const Part& part) const;

  const Frame& frame() const { return frame_; }
  std::size_t room() const { return room_; }
  std::span<const Part> parts() const { return parts_; }
  /// The slots of a part that have rows.
  Block filled(const Part& part) const;
  bool is_streamed() const { return !parts_.back().rows; }
  /// Null unless the index has such a structure.
  const DeviceRows* directory() const { return directory_ ? &*directory_ : nullptr; }
  const DeviceGraph* graph() const { return graph_ ? &*graph_ : nullptr; }

 private:
  Shard(Stream stream, const Contents& contents, Block slots, const Work& work);

  void lay_out(const Contents& contents, Block slots);
  void make_room(Part& part) const;
  /// Brings a part's rows up to those that the shard has.
  void fill(Stream& stream, const Contents& contents, Part& part, const Work& work) const;

  Frame frame_;
  std::size_t room_;
  /// The slots of the contents when they were last followed.
  std::size_t size_ = 0;
  std::vector<Part> parts_;
  std::optional<DeviceRows> directory_;
  std::optional<DeviceGraph> graph_;
};

/// Those of some rows, in increasing order, that lie in the slots.
std::span<const Index> rows_within(std::span<const Index> rows, Block slots);

}  // namespace oarlock::vectors
