#pragma once

#include "oarlock/elastography/gpu/gpu_vectors.h"
#include "oarlock/sparse/batch/batch_ldlt.h"

namespace oarlock::elastography {

/// Does what CpuPenalty does.
class GpuPenalty final : public ZonePenalty {
 public:
  /// It keeps the references. The plan is that of the box's `face_pattern`.
  GpuPenalty(const ZoneProblem& problem, const sparse::BatchPlan& plan, sparse::Batch& batch,
             GpuVectors& vectors, BufferView<const Index> roles);

  void load_leaders(std::span<const ZoneInput> zones);

  void configure(const VariationShape& shape, const Scalars& weights) override;
  Scalars variation(ZoneVector material) override;
  void linearize(ZoneVector material) override;
  void add_product(ZoneVector values, ZoneVector sum) override;
  void factor_with(ZoneVector diagonal) override;
  void solve(ZoneVector rhs, ZoneVector solution) override;
  void find_deviation(ZoneVector values, ZoneVector deviation) override;

  /// The complex numbers that each zone needs.
  static std::size_t total_entries(const ZoneProblem& problem, const sparse::BatchPlan& plan);
  static std::string source();

 private:
  /// Puts the box's shape before the arguments.
  template <class... Arguments>
  void run(const char* name, std::size_t items, const Arguments&... arguments);
  void weigh_slopes(ZoneVector material, bool keeps_couplings);

  const ZoneProblem& problem_;
  sparse::Batch& batch_;
  GpuVectors& vectors_;
  BufferView<const Index> roles_;
  Program program_;
  sparse::BatchLdlt factors_;
  Index value_count_;
  VariationShape shape_;
  Scalars weights_;
  Buffer<float> weights_on_device_;
  Buffer<Index> leaders_;
  /// Of each node of each field to the next along each axis.
  Buffer<float> couplings_;
  Buffer<float> values_;
  Buffer<float> one_field_;
  Buffer<float> scratch_;
};

}  // namespace oarlock::elastography
