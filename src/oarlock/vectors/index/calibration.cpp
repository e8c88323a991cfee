#include "oarlock/vectors/index/calibration.h"

#include <cmath>

#include "oarlock/vectors/random.h"
#include "oarlock/vectors/search/requests.h"
#include "oarlock/vectors/search/scan.h"

namespace oarlock::vectors {
namespace {

constexpr std::size_t kTrials = 128;
constexpr std::size_t kNeighbours = 10;
constexpr double kWantedRecall = 0.95;

/// The mean less a margin for the sample's own error. A row that ties with the last true one
/// counts.
double assured_recall(const Neighbours& found, const Neighbours& truth) {
  constexpr double kStandardErrors = 1.5;
  double sum = 0;
  double squares = 0;
  for (std::size_t first = 0; first < found.distances.size(); first += kNeighbours) {
    const float last = truth.distances[first + kNeighbours - 1];
    const auto own = std::span(found.distances).subspan(first, kNeighbours);
    const auto hits = std::ranges::count_if(own, [&](float distance) { return distance <= last; });
    const double recall = static_cast<double>(hits) / kNeighbours;
    sum += recall;
    squares += recall * recall;
  }
  const double trials = static_cast<double>(found.distances.size()) / kNeighbours;
  const double mean = sum / trials;
  return mean - kStandardErrors * std::sqrt(std::max(0.0, squares / trials - mean * mean) / trials);
}

/// Sets each radius to take in the query's near copies: all before the last leap in its distances.
/// A query that is really new would have none. Returns the ten nearest that are left.
Neighbours hide_near_copies(Trial& trial, const Target& target, const Work& work) {
  constexpr std::size_t kLookedAt = 200;
  const Metric metric = target.metric == Metric::kCosine ? Metric::kCosine : Metric::kL2;
  const float leap = metric == Metric::kCosine ? 4 : 2;
  std::vector<Index> all(target.rows.size);
  std::iota(all.begin(), all.end(), 0);
  Neighbours near = no_neighbours(trial.queries.size, kLookedAt);
  scan_listed({metric, target.rows}, all, trial.queries, answers_in(near), work);

  trial.kernel = select_row_kernel(metric);
  Neighbours truth = no_neighbours(trial.queries.size, kNeighbours);
  bool is_complete = metric == target.metric;
  for (std::size_t query = 0; query < trial.queries.size; ++query) {
    const float* const distances = &near.distances[query * kLookedAt];
    std::size_t first = kLookedAt - kNeighbours;
    while (first > 0 && !(distances[first] > leap * distances[first - 1])) --first;
    trial.radii.push_back(first > 0 ? distances[first - 1] : 0);
    is_complete = is_complete && distances[first] > 0;
    std::copy_n(distances + first, kNeighbours, &truth.distances[query * kNeighbours]);
  }
  if (!is_complete) scan_listed(target, all, trial.queries, answers_in(truth), work);
  return truth;
}

}  // namespace

std::size_t measure_effort(const Structure& structure, Metric metric, FloatMatrix rows,
                           std::size_t first_row, const Work& work) {
  const std::size_t most = structure.most_effort();
  if (most == 1) return 1;
  Array<float> sample;
  for (const Index place : Random(rows.size).sample(rows.size - first_row, kTrials)) {
    const float* const row = rows[first_row + place];
    sample.insert(sample.end(), row, row + rows.dimension);
  }
  const FloatMatrix queries = matrix_of(sample, rows.dimension);
  Trial trial{queries, nullptr, {}};
  const Target target{.metric = metric, .rows = rows, .trial = &trial};
  const Neighbours truth = hide_near_copies(trial, target, work.stage("measuring recall"));

  Neighbours found = truth;
  const auto is_enough = [&](std::size_t effort) {
    // With so much effort, a search scans all the rows instead.
    if (structure.cost(kNeighbours, effort, 1) >= static_cast<double>(rows.size)) return true;
    structure.search({target, queries, answers_in(found), effort, 1, true}, work);
    return assured_recall(found, truth) >= kWantedRecall;
  };
  std::size_t too_little = 0;
  std::size_t enough = std::min<std::size_t>(8, most);
  while (enough < most && !is_enough(enough)) {
    too_little = std::exchange(enough, std::min(2 * enough, most));
  }
  while (enough - too_little > std::max<std::size_t>(1, enough / 12)) {
    const std::size_t middle = (too_little + enough) / 2;
    (is_enough(middle) ? enough : too_little) = middle;
  }
  return enough;
}

}  // namespace oarlock::vectors
