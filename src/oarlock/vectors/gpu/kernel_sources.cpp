#include "oarlock/vectors/gpu/kernel_sources.h"

#include "oarlock/core/text.h"
#include "oarlock/device/kernel/kernel.h"
#include "oarlock/device/matrix_view.h"
#include "oarlock/vectors/gpu/conversion_kernels.h"
#include "oarlock/vectors/gpu/dense_kernels.h"
#include "oarlock/vectors/gpu/metric_functions.h"
#include "oarlock/vectors/gpu/pair_kernels.h"
#include "oarlock/vectors/job.h"

namespace oarlock::vectors {
namespace {

std::string about(Metric metric) {
  return concat(
      define("IS_L2", metric == Metric::kL2), define("IS_COSINE", metric == Metric::kCosine),
      define("IS_INNER_PRODUCT", is_inner_product(metric)), define("IS_L1", metric == Metric::kL1),
      define("IS_HAMMING", metric == Metric::kHamming),
      define("IS_JACCARD", metric == Metric::kJaccard), kMetricFunctions);
}

std::string type_number(const char* name, ElementType type) {
  return define(name, static_cast<int>(type));
}

}  // namespace

std::string batch_source(Metric metric) {
  return concat(about(metric), kOneToMany, kMendStart, kCarefulDistance, kMendEnd);
}

std::string all_pairs_source(Metric metric, int tile) {
  const int side = tile / 16;
  return concat(about(metric), define("TILE", tile), define("SIDE", side),
                define("RESULTS", side * side), define("LOADS", tile / 32), kAllPairs, kMendStart,
                kCarefulDistance, kMendEnd);
}

std::string packed_source(Metric metric) { return about(metric) + kPackedPairs; }

std::string sparse_source(Metric metric) {
  return concat(about(metric), kSparsePairsStart, kCarefulDistance, kSparsePairsEnd);
}

std::string conversion_source() {
  return concat(type_number("FLOAT32", ElementType::kFloat32),
                type_number("FLOAT64", ElementType::kFloat64),
                type_number("FLOAT16", ElementType::kFloat16),
                type_number("BFLOAT16", ElementType::kBfloat16),
                type_number("FIRST_UNSIGNED", ElementType::kUint8), kConversions);
}

std::vector<std::string> all_kernel_sources() {
  using enum Metric;
  std::vector<std::string> sources = {conversion_source(), packed_source(kHamming),
                                      packed_source(kJaccard)};
  for (const Metric metric : {kL2, kCosine, kInnerProduct, kL1, kHamming, kJaccard}) {
    sources.push_back(batch_source(metric));
    sources.push_back(sparse_source(metric));
    sources.push_back(all_pairs_source(metric, 64));
    if (metric != kJaccard) sources.push_back(all_pairs_source(metric, 128));
  }
  return sources;
}

}  // namespace oarlock::vectors
