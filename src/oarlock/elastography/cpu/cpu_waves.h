#pragma once

#include <deque>

#include "oarlock/elastography/cpu/cpu_vectors.h"
#include "oarlock/elastography/mesh/wave_system.h"

namespace oarlock::elastography {

class CpuWaves final : public ZoneWaves {
 public:
  /// It keeps the references.
  CpuWaves(const ZoneProblem& problem, const Discretization& discretization, const Region& region,
           CpuVectors& vectors);

  void set_directors(ConstField directors);

  void set_material(ZoneVector material) override;
  void factor() override;
  Flags solve(ZoneVector motion) override;
  void linearize(ZoneVector motion) override;
  void propagate(std::optional<ZoneVector> step, ZoneVector change) override;
  void pull_back(ZoneVector residual, std::optional<ZoneVector> gradient) override;
  void find_strain_energy(ZoneVector energy) override;

 private:
  struct OfScan {
    OfScan(const Discretization& discretization, const Region& region,
           const Coefficients& coefficients, sparse::Storage storage);

    WaveSystem system;
    MaterialMap map;
    Array<Complex> moduli;
  };

  const ZoneProblem& problem_;
  CpuVectors& vectors_;
  std::deque<OfScan> scans_;
  /// A change of the moduli, or a gradient by them.
  Array<Complex> of_moduli_;
};

}  // namespace oarlock::elastography
