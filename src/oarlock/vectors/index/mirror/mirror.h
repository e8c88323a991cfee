#pragma once

#include <deque>

#include "oarlock/vectors/index/mirror/shard_search.h"

namespace oarlock::vectors {

/// The copy of an index on one or more GPUs.
///
/// Each GPU gets all of it where it fits, and they divide the queries of a batch. Otherwise, and
/// for a large flat index, each gets a run of the slots, and they all search for every query.
class Mirror {
 public:
  /// With room for at least `more` rows. The contents have dense rows.
  Mirror(std::span<const Device> gpus, const Contents& contents, std::size_t more,
         const Work& work);

  VectorIndex::Placement placement() const;
  /// The slots that it has room for.
  std::size_t capacity() const { return capacity_; }

  void follow(const Contents& contents, const Work& work);
  void refresh(const Contents& contents, std::span<const Index> rows);

  /// The shard that has the whole index on that device, or null.
  const Shard* whole_on(const Device& gpu) const;

  void search(const Inquiry& inquiry, FloatMatrix queries, const Answers& answers,
              const Work& work) const;

 private:
  /// The slots of each GPU.
  std::vector<Block> divide(std::span<const Device> gpus) const;
  void search_replicas(const Inquiry& inquiry, const Rows& queries, const Answers& answers,
                       const Work& work) const;
  void search_shards(const Inquiry& inquiry, const Rows& queries, const Answers& answers,
                     const Work& work) const;

  std::size_t capacity_ = 0;
  bool is_sharded_ = false;
  std::deque<Shard> shards_;
  /// The replica of the next small batch.
  mutable std::atomic<std::size_t> turn_{0};
};

}  // namespace oarlock::vectors
