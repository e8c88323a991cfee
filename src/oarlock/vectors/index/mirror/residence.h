#pragma once

#include "oarlock/core/system.h"
#include "oarlock/vectors/index/contents.h"
#include "oarlock/vectors/index/mirror/gatherer.h"

namespace oarlock::vectors {

class Mirror;
struct Inquiry;

/// Where an index is searched. The host's contents are the original, from which files are written,
/// and this keeps the GPUs' copy in step with them. A copy that a failure may have spoiled is
/// dropped, and the next search makes it again.
///
/// Searches need the contents to stand still. All else needs the searches to be kept out.
class Residence {
 public:
  /// With no device, it takes the GPUs of the pool, or else the default device.
  explicit Residence(const std::optional<Device>& wanted);

  /// The first, if there are several.
  const Device& device() const { return devices_.front(); }
  /// Whether a GPU was named, and so must do the work.
  bool needs_gpu() const { return needs_gpu_; }
  VectorIndex::Placement placement() const { return placement_; }

  /// For contents that are about to take the place of the old ones. Throws DeviceError if a GPU
  /// that was named cannot search them.
  void replace(const Contents& fresh, const Work& work);
  /// Before so many rows are appended.
  void reserve(const Contents& contents, std::size_t more, const Work& work);
  /// After rows have been appended, and before they are revealed.
  void follow(const Contents& contents, const Work& work);
  /// After rows have been hidden or revealed. The rows are in increasing order.
  void refresh(const Contents& contents, std::span<const Index> rows) noexcept;
  void refresh_from(const Contents& contents, std::size_t first) noexcept;

  /// Queries may lie anywhere, unless the index is on the CPU alone.
  Neighbours search(const Contents& contents, const Rows& queries, std::size_t k,
                    const SearchOptions& options, const Work& work) const;
  DeviceNeighbours search_on_device(const Contents& contents, const Rows& queries, std::size_t k,
                                    const SearchOptions& options, const Work& work) const;

  /// `search(queries)` for a call, which may serve those of other threads too. It takes no lock of
  /// the index, and none may be held.
  Neighbours gather(const Rows& queries, std::size_t k, const SearchOptions& options,
                    std::size_t dimension, const std::function<Neighbours(const Rows&)>& search,
                    const Work& work) const;

 private:
  using MirrorPointer = std::shared_ptr<Mirror>;

  /// Whether the index could be on a GPU at all. It opens none.
  bool may_use_gpu() const;
  bool is_worth_a_gpu(const Inquiry& inquiry, std::size_t queries) const;
  void load(const Contents& contents, std::size_t more, const Work& work) const;
  void drop() const noexcept;
  /// Runs a step of a change on the copy. Under `auto` a GPU's failure is not passed on.
  void change(const std::function<void()>& step);
  /// Runs a search on the copy. Returns false if the GPU of `auto` could not.
  bool use(const Contents& contents, const Work& work,
           const std::function<void(const Mirror&)>& search) const;
  void count(bool is_on_gpu, std::size_t queries, double seconds) const;

  std::vector<Device> devices_;
  bool needs_gpu_;
  long process_ = process_id();

  /// Guards `mirror_` among searches.
  mutable std::mutex mutex_;
  mutable MirrorPointer mirror_;
  mutable std::atomic<VectorIndex::Placement> placement_;
  /// The GPU of `auto` has failed for these contents.
  mutable std::atomic<bool> is_refused_{false};
  mutable std::atomic<bool> was_last_on_gpu_{false};
  mutable std::atomic<std::size_t> lone_searches_{0};
  mutable Gatherer gatherer_;
};

}  // namespace oarlock::vectors
