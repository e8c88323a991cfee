#include "oarlock/vectors/distances.h"

#include "oarlock/core/error.h"
#include "oarlock/core/stopwatch.h"
#include "oarlock/core/text.h"
#include "oarlock/device/counters.h"
#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/device/selection.h"
#include "oarlock/vectors/cpu/cpu_distances.h"
#include "oarlock/vectors/gpu/gpu_distances.h"
#include "oarlock/vectors/host_rows.h"
#include "oarlock/vectors/placement.h"

namespace oarlock::vectors {
namespace {

/// What messages call the two sides.
struct Names {
  const char* queries;
  const char* vectors;
};

void require_single(const Rows& rows, const char* name) {
  if (rows.size() != 1) {
    throw std::invalid_argument(
        concat(name, " must be one vector, but has ", rows.size(), " rows"));
  }
}

void check(const Job& job, Names names) {
  if (job.queries.kind() != job.vectors.kind()) {
    throw TypeError(concat(names.queries, " and ", names.vectors,
                           " must both be dense, both packed or both sparse"));
  }
  if (job.queries.dimension() != job.vectors.dimension()) {
    throw std::invalid_argument(concat("dimension mismatch: ", job.queries.dimension(), " for ",
                                       names.queries, " but ", job.vectors.dimension(), " for ",
                                       names.vectors));
  }
  if (job.vectors.kind() == Rows::Kind::kPacked && job.metric != Metric::kHamming &&
      job.metric != Metric::kJaccard) {
    throw std::invalid_argument("the metrics of packed vectors are hamming and jaccard");
  }
  if (job.results.values().size() != job.queries.size() * job.vectors.size()) {
    throw std::invalid_argument(concat("there is room for ", job.results.values().size(),
                                       " results, but ", job.queries.size(), " x ",
                                       job.vectors.size(), " are computed"));
  }
}

void require_finite_on_host(const Job& job, Names names) {
  if (job.vectors.kind() != Rows::Kind::kDense) return;
  if (!job.queries.matrix().is_on_gpu()) require_finite(job.queries.matrix(), names.queries);
  if (!job.vectors.matrix().is_on_gpu()) require_finite(job.vectors.matrix(), names.vectors);
}

/// Returns whether the CPU did the work.
bool run_where_best(const Job& job, const Device& device, bool is_held) {
  const bool may_choose = device.is_automatic() && !is_held;
  if (may_choose ? is_worth_a_gpu(job, device) : !device.is_cpu()) {
    try {
      run_on_gpu(job, device);
      return false;
    } catch (const OutOfDeviceMemory&) {
      if (!may_choose) throw;
    }
  }
  run_on_cpu(job, host_team(device));
  return true;
}

void run(const Job& job, const std::optional<Device>& wanted, Names names) {
  check(job, names);
  const std::optional<Device> holder = holding_gpu(job, wanted);
  const Device device = holder && (!wanted || *wanted != *holder) ? *holder
                        : wanted                                  ? *wanted
                                                                  : default_device();
  if (job.results.values().size() == 0) return require_finite_on_host(job, names);

  const Stopwatch watch;
  try {
    const bool on_cpu = run_where_best(job, device, holder.has_value());
    device.counters().add_time(on_cpu, watch.seconds());
    device.counters().vectors += job.results.values().size();
  } catch (const NotFinite& found) {
    require_finite_on_host(job, names);
    std::vector<std::string> places;
    if (job.queries.matrix().is_on_gpu()) places.emplace_back(names.queries);
    if (job.vectors.matrix().is_on_gpu() || places.empty()) {
      places.push_back(concat("row ", found.vector, " of ", names.vectors));
    }
    throw std::invalid_argument(
        concat("there is a NaN or infinite value in ", joined(places, " or ")));
  }
}

}  // namespace

float distance(Metric metric, const Rows& a, const Rows& b, const DistanceOptions& options) {
  require_single(a, "a");
  require_single(b, "b");
  float result = 0;
  run({metric, a, b, std::span(&result, 1), false, Checkpoint(options.poll)}, options.device,
      {"a", "b"});
  return result;
}

void batch(Metric metric, const Rows& query, const Rows& vectors, const Results& results,
           const DistanceOptions& options) {
  require_single(query, "query");
  run({metric, query, vectors, results, false, Checkpoint(options.poll)}, options.device,
      {"query", "vectors"});
}

void all_pairs(Metric metric, const Rows& queries, const Rows& vectors, const Results& results,
               const DistanceOptions& options) {
  run({metric, queries, vectors, results, true, Checkpoint(options.poll)}, options.device,
      {"queries", "vectors"});
}

}  // namespace oarlock::vectors
