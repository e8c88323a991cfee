#pragma once

#include "oarlock/vectors/index/mirror/shard.h"

namespace oarlock::vectors {

/// A search as a GPU receives it.
struct Inquiry {
  Inquiry(const Contents& searched, std::size_t results, const SearchOptions& options);

  const Contents& contents;
  /// The slots that a filter allows, in increasing order.
  std::optional<std::vector<Index>> allowed;
  /// No more than there are to find, so it may be 0.
  std::size_t k;
  double share = 1;
  /// None where all the allowed rows are scanned. The CPU would choose the same.
  std::optional<std::size_t> effort;
  bool may_add_effort;
  /// For each query, in rows that the CPU could measure in the time.
  double cost;
};

/// Room for results: on the host if `host.ids` is not null, and else on the device that searches.
struct Destination {
  Answers host;
  BufferView<float> distances = {};
  BufferView<std::int64_t> ids = {};
};

/// The queries are finite and contiguous floats on the host, or else of any form on the shard's
/// device, where a NaN or infinity throws NotFinite. The results are complete when it returns.
void search_shard(const Shard& shard, const Inquiry& inquiry, const Rows& queries,
                  const Destination& destination, const Work& work);

}  // namespace oarlock::vectors
