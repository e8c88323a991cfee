#include "oarlock/vectors/cluster/assignment.h"

namespace oarlock::vectors {
namespace {

/// With fewer, finding heads takes longer than it saves.
constexpr std::size_t kClustersWorthHeads = 128;

}  // namespace

/// Some centroids, coded, and the points that must look at them.
struct HostAssignment::Pass {
  Array<float> centroids;
  std::vector<std::int64_t> clusters;
  Array<std::uint8_t> panels;
  /// Each cluster's place among these, or kNone.
  std::vector<Index> places;
  std::vector<Index> points;
};

struct HostAssignment::Scratch {
  Array<std::int8_t> codes;
  std::vector<QueryBound> bounds;
  std::vector<Nearest> nearest;
  std::vector<Index> known;
  Sifter sifter;
};

HostAssignment::HostAssignment(FloatMatrix points, std::size_t clusters, const Work& work)
    : Assignment(points),
      coder_(clusters >= kClustersWorthHeads ? ByteCoder::fitted(Metric::kL2, points, work)
                                             : ByteCoder(Space(Metric::kL2, points), {})),
      codes_(points.size * coder_.width()),
      bounds_(points.size) {
  work.for_blocks<CodedRows::Scratch>(
      points.size, kQueriesInPass, [&](Block block, CodedRows::Scratch& scratch) {
        coder_.code_queries(points.slice(block), scratch.queries, scratch.coding);
        std::ranges::copy(scratch.queries.codes, &codes_[block.first * coder_.width()]);
        std::ranges::copy(scratch.queries.bounds, &bounds_[block.first]);
      });
}

void HostAssignment::reassign(const Pass& pass, std::span<const Index> points, Scratch& scratch) {
  const std::size_t width = coder_.width();
  const Target target{Metric::kL2, matrix_of(pass.centroids, points_.dimension),
                      pass.clusters.data()};
  scratch.codes.resize(points.size() * width);
  scratch.bounds.resize(points.size());
  scratch.nearest.resize(points.size());
  scratch.known.resize(points.size());
  for (std::size_t k = 0; k < points.size(); ++k) {
    const Index point = points[k];
    std::copy_n(&codes_[point * width], width, &scratch.codes[k * width]);
    scratch.bounds[k] = bounds_[point];
    scratch.known[k] = pass.places[labels_[point]];
    Nearest& nearest = scratch.nearest[k];
    nearest.start(target, points_[point], 1, bounds_[point].gauge);
    if (scratch.known[k] != kNone) distances_[point] = nearest.distance_to(scratch.known[k]);
    nearest.add_found({distances_[point], labels_[point]});
  }
  scratch.sifter.run({scratch.codes.data(), scratch.bounds, scratch.nearest, scratch.known.data()},
                     coder_.panels_of(pass.panels), {0, pass.clusters.size()}, Work());
  for (std::size_t k = 0; k < points.size(); ++k) {
    const Found best = scratch.nearest[k].finish().front();
    labels_[points[k]] = static_cast<Index>(best.id);
    distances_[points[k]] = best.distance;
  }
}

void HostAssignment::relabel(FloatMatrix centroids, std::span<const Index> moved,
                             const Work& work) {
  std::vector<Index> all(centroids.size);
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::uint8_t> has_moved(centroids.size);
  for (const Index cluster : moved) has_moved[cluster] = 1;
  const Array<Index> before = labels_;

  // A point whose own centroid has stayed can only go to one that has moved.
  for (const bool own_has_moved : {true, false}) {
    Pass pass;
    for (Index point = 0; point < std::ssize(before); ++point) {
      if ((has_moved[before[point]] != 0) == own_has_moved) pass.points.push_back(point);
    }
    if (pass.points.empty() || moved.empty()) continue;
    pass.places.assign(centroids.size, kNone);
    for (const Index cluster : own_has_moved ? std::span<const Index>(all) : moved) {
      pass.places[cluster] = static_cast<Index>(pass.clusters.size());
      pass.clusters.push_back(cluster);
      pass.centroids.insert(pass.centroids.end(), centroids[cluster], centroids[cluster + 1]);
    }
    coder_.code_rows(matrix_of(pass.centroids, centroids.dimension), 0, pass.panels, work);
    constexpr std::size_t kPointsInTask = 64;
    work.for_blocks<Scratch>(pass.points.size(), kPointsInTask, [&](Block block, Scratch& scratch) {
      reassign(pass, std::span(pass.points).subspan(block.first, block.count), scratch);
    });
  }
}

void HostAssignment::move_to_means(std::span<const Index> clusters, Array<float>& centroids,
                                   const Work& work) {
  const FloatMatrix points = points_;
  const std::size_t dimension = points.dimension;
  const IndexLists members =
      group_by_key(static_cast<Index>(centroids.size() / dimension), [&](const auto& emit) {
        for (Index point = 0; point < static_cast<Index>(points.size); ++point) {
          emit(labels_[point], point);
        }
      });
  work.for_blocks<std::vector<double>>(clusters.size(), 1, [&](Block task, auto& sums) {
    const Index cluster = clusters[task.first];
    const std::span<const Index> own = members[cluster];
    if (own.empty()) return;
    sums.assign(dimension, 0);
    for (std::size_t k = 0; k < own.size(); ++k) {
      const float* const next = points[own[std::min(k + 1, own.size() - 1)]];
      float_kernels().accumulate(points[own[k]], next, dimension, sums.data());
    }
    for (std::size_t at = 0; at < dimension; ++at) {
      centroids[cluster * dimension + at] =
          static_cast<float>(sums[at] / static_cast<double>(own.size()));
    }
  });
}

std::vector<Index> Assignment::update(FloatMatrix centroids, std::span<const Index> moved,
                                      const Work& work) {
  const Array<Index> before = labels_;
  relabel(centroids, moved, work);
  std::vector<Index> all(centroids.size);
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::uint8_t> has_changed(centroids.size);
  for (std::size_t point = 0; point < before.size(); ++point) {
    if (labels_[point] != before[point])
      has_changed[labels_[point]] = has_changed[before[point]] = 1;
  }
  std::erase_if(all, [&](Index cluster) { return has_changed[cluster] == 0; });
  return all;
}

}  // namespace oarlock::vectors
