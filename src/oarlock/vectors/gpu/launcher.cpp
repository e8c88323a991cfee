#include "oarlock/vectors/gpu/launcher.h"

#include <bit>

#include "oarlock/core/error.h"
#include "oarlock/device/backend.h"
#include "oarlock/vectors/gpu/kernel_sources.h"
#include "oarlock/vectors/host_rows.h"

namespace oarlock::vectors {
namespace {

int tile_for(const Job& job, const Device& device) {
  const Stack stack = device.backend().info().stack;
  const bool has_registers = stack == Stack::kCuda || stack == Stack::kHip;
  return has_registers && job.metric != Metric::kJaccard && job.vectors.dimension() <= 2048 ? 128
                                                                                            : 64;
}

std::string source_for(const Job& job, int tile) {
  if (job.vectors.kind() == Rows::Kind::kSparse) return sparse_source(job.metric);
  if (job.vectors.kind() == Rows::Kind::kPacked) return packed_source(job.metric);
  return job.is_all_pairs ? all_pairs_source(job.metric, tile) : batch_source(job.metric);
}

/// At most, in any one work-item. The careful cosine passes over a pair three times.
std::size_t loop_turns(Rows::Kind kind, std::size_t elements) {
  if (kind == Rows::Kind::kPacked) return elements / 8 + 2;
  return 3 * (kind == Rows::Kind::kSparse ? 2 * elements + 2 : elements / 4 + 2);
}

}  // namespace

Launcher::Launcher(const Job& job, const Device& device, std::size_t most_elements)
    : job_(job),
      tile_(tile_for(job, device)),
      sign_(job.metric == Metric::kNegatedInnerProduct ? -1 : 1),
      program_(device, source_for(job, tile_)) {
  const std::size_t limit = device.backend().info().loop_limit;
  if (loop_turns(job.vectors.kind(), most_elements) > limit) {
    throw DeviceError(concat("vectors of ", most_elements, " elements are too long for ",
                             device.name(), ", whose driver ends loops after ", limit, " turns"));
  }
}

void Launcher::prepare(Stream& stream, const Chunk& vectors) {
  if (job_.vectors.kind() != Rows::Kind::kDense) return;
  if (job_.results.is_on_gpu()) faulty_ = stream.upload(std::array<std::uint32_t, 1>{0});
  if (!job_.is_all_pairs || job_.metric != Metric::kL2) return;
  if (!job_.vectors.matrix().is_on_gpu()) {
    centre_ = stream.upload(sample_centre(job_.vectors.matrix(), false));
    return;
  }
  centre_ = Buffer<float>(stream.device(), job_.vectors.dimension());
  program_["sample_centre"].launch_over(stream, centre_.size(),
                                        {vectors.words, centre_, vectors.count, centre_.size()});
}

void Launcher::launch(Stream& stream, const Chunk& queries, const Chunk& vectors,
                      BufferView<float> results, std::size_t stride) const {
  const std::size_t pairs = queries.count * vectors.count;
  if (job_.vectors.kind() == Rows::Kind::kSparse) {
    program_["sparse_pairs"].launch_over(
        stream, pairs,
        {queries.words, vectors.words, results, queries.count, vectors.count, stride, sign_});
  } else if (job_.vectors.kind() == Rows::Kind::kPacked) {
    const std::size_t words = vectors.words.size() / vectors.count;
    program_["packed_pairs"].launch_over(
        stream, pairs,
        {queries.words, vectors.words, results, queries.count, vectors.count, words, stride});
  } else {
    launch_dense(stream, queries, vectors, results, stride);
  }
}

void Launcher::launch_dense(Stream& stream, const Chunk& queries, const Chunk& vectors,
                            BufferView<float> results, std::size_t stride) const {
  const std::size_t dimension = job_.vectors.dimension();
  if (job_.is_all_pairs) {
    program_["all_pairs"].launch(stream,
                                 pieces_of(queries.count, tile_) * pieces_of(vectors.count, tile_),
                                 {queries.words, vectors.words, centre_, results, queries.count,
                                  vectors.count, dimension, stride, sign_});
  } else {
    // A warp's worth reads whole cache lines. Longer rows take a group, to keep each sum short.
    const std::size_t lanes =
        dimension > 8192 ? 256 : std::bit_floor(std::clamp<std::size_t>(dimension / 4, 1, 32));
    program_["one_to_many"].launch_over(
        stream, vectors.count * lanes,
        {queries.words, vectors.words, results, vectors.count, dimension, lanes, sign_});
  }
  const std::size_t first_row = faulty_.size() == 0 ? 0 : vectors.first + 1;
  program_["mend"].launch_over(stream, queries.count * vectors.count,
                               {queries.words, vectors.words, results, faulty_, queries.count,
                                vectors.count, dimension, stride, sign_, first_row});
}

void Launcher::finish(Stream& stream) const {
  if (faulty_.size() == 0) return stream.synchronize();
  std::array<std::uint32_t, 1> faulty{};
  stream.download(faulty_, faulty);
  if (faulty[0] != 0) throw NotFinite(faulty[0] - 1);
}

}  // namespace oarlock::vectors
