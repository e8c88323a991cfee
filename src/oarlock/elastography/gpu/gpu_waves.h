#pragma once

#include "oarlock/elastography/gpu/gpu_vectors.h"
#include "oarlock/elastography/mesh/box_analysis.h"
#include "oarlock/sparse/batch/batch_factors.h"

namespace oarlock::elastography {

class GpuWaves final : public ZoneWaves {
 public:
  /// It keeps all but the analysis. The factors have a set for each scan. `roles` has each node's
  /// NodeRole, and then a flag for each element.
  GpuWaves(const ZoneProblem& problem, const BoxAnalysis& analysis, sparse::Batch& batch,
           GpuVectors& vectors, sparse::BatchFactors& factors, BufferView<const Index> roles);

  void load_directors(std::span<const ZoneInput> zones);

  void set_material(ZoneVector material) override;
  void factor() override;
  Flags solve(ZoneVector motion) override;
  void linearize(ZoneVector motion) override;
  void propagate(std::optional<ZoneVector> step, ZoneVector change) override;
  void pull_back(ZoneVector residual, std::optional<ZoneVector> gradient) override;
  void find_strain_energy(ZoneVector energy) override;

  /// The complex numbers that each zone needs without the factors: in all, and in its largest
  /// array.
  static std::size_t total_entries(const ZoneProblem& problem, const BoxAnalysis& analysis);
  static std::size_t largest_array(const ZoneProblem& problem);
  static std::string source();

 private:
  using Part = GpuVectors::Part;

  /// Both put the leading arguments of a family of kernels before the given ones.
  template <class... Arguments>
  void run_on_mesh(const char* name, std::size_t items, const Arguments&... arguments);
  template <class... Arguments>
  void run_on_material(const char* name, Index scan, const Arguments&... arguments);
  /// The same, and it ends with the scan's coefficients.
  template <class... Arguments>
  void run_with_coefficients(const char* name, std::size_t items, Index scan,
                             const Arguments&... arguments);

  void deform(Part motion, Part jets);
  /// forces = A motion, plus what a change of the moduli in `of_moduli_` does to the linearized
  /// one.
  void apply(Index scan, Part motion, Part forces, bool adds_change = false);
  void find_sensitivity(Index scan, Part other_jets, float turn);
  /// The inverse times the interior of a right-hand side, whose parts are scaled first.
  void solve_interior(Index scan, Part rhs, Complex scales, Index taken, Part solution);
  Flags refine(Index scan, Part motion);
  ComplexScalars all(double value) const { return ComplexScalars(value, batch_.count()); }

  const ZoneProblem& problem_;
  const ModelForm& form_;
  sparse::Batch& batch_;
  GpuVectors& vectors_;
  sparse::BatchFactors& factors_;
  BufferView<const Index> roles_;
  Program program_;
  Index nodes_;
  Index elements_;
  Index points_;
  Index value_count_;

  Buffer<float> shapes_;
  Buffer<Index> element_nodes_;
  Buffer<Index> node_elements_;
  Buffer<Index> blocks_;
  Index block_count_ = 0;
  Buffer<Index> director_fields_;
  Buffer<FieldRule> rules_;

  Buffer<float> directors_;
  // For each scan.
  std::vector<Buffer<float>> moduli_;
  std::vector<Buffer<float>> linearized_;
  // For the scan at hand.
  Buffer<float> of_moduli_;
  Buffer<float> values_;
  Buffer<float> jets_;
  Buffer<float> flux_;
  Buffer<float> residual_;
  Buffer<float> correction_;
  Buffer<float> direction_;
  Buffer<float> product_;
};

}  // namespace oarlock::elastography
