// The GPU kernels of distances, in the kernel dialect.
//
// For dense rows, a quick kernel marks each result that it cannot vouch for, and `mend` computes
// those again with care. It writes NaN where the input has NaN or infinity.
#pragma once

#include <string>
#include <vector>

#include "oarlock/vectors/metric.h"

namespace oarlock::vectors {

/// `one_to_many` and `mend`.
std::string batch_source(Metric metric);

/// `all_pairs`, `sample_centre` and `mend`. A group computes `tile` by `tile` results: 64, or 128
/// where registers allow it, the metric is not Jaccard, and sums are short.
std::string all_pairs_source(Metric metric, int tile);

/// `packed_pairs`.
std::string packed_source(Metric metric);

/// `sparse_pairs`.
std::string sparse_source(Metric metric);

/// `convert_to_floats` and `gather_bytes`.
std::string conversion_source();

/// Each of the above, in each form that is used.
std::vector<std::string> all_kernel_sources();

}  // namespace oarlock::vectors
