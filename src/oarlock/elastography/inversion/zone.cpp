#include "oarlock/elastography/inversion/zone.h"

namespace oarlock::elastography {
namespace {

const float kLeastLog = std::log(50.0F);
const float kLargestLog = std::log(2e5F);
constexpr float kLeastAngle = 1e-3F;
constexpr float kLargestAngle = 1.3F;

/// Far below the noise of any scan.
constexpr double kSolveTolerance = 3e-4;
constexpr int kMaxZoneRefinements = 20;

}  // namespace

Complex bounded(Complex log_modulus) {
  return {std::clamp(log_modulus.real(), kLeastLog, kLargestLog),
          std::clamp(log_modulus.imag(), kLeastAngle, kLargestAngle)};
}

Zone::Zone(const Domain& domain, const Discretization& discretization,
           std::span<const Measurement> measurements)
    : domain_(domain),
      measurements_(measurements),
      region_(discretization.box),
      log_modulus_(nodes()),
      modulus_(nodes()),
      modulus_change_(nodes()),
      measured_(measurements.size() * discretization.field_size()),
      motion_(measured_.size()),
      work_(discretization.field_size()) {
  for (const Measurement& measurement : measurements) {
    scans_.emplace_back(discretization, region_, measurement.coefficients, Team(1));
  }
}

void Zone::load(const Point& corner, ConstField log_modulus, std::span<const double> noise) {
  region_.place(domain_, corner);
  for (std::size_t scan = 0; scan < scans_.size(); ++scan) {
    const Field measured = part(measured_, scan);
    region_.cut_out(domain_, measurements_[scan].displacement, measured);
    for (Index node = 0; node < nodes(); ++node) {
      const float scale = region_.role(node) == NodeRole::kOutside ? 0 : float(1 / noise[scan]);
      for (Complex& value : measured.subspan(3 * std::size_t(node), 3)) value *= scale;
    }
  }
  motion_ = measured_;
  region_.cut_out(domain_, log_modulus, log_modulus_);
  set_log_modulus(log_modulus_, 0, log_modulus_);
}

void Zone::set_log_modulus(ConstField start, float length, ConstField step) {
  for (Index node = 0; node < nodes(); ++node) {
    log_modulus_[node] = bounded(start[node] + length * step[node]);
    modulus_[node] = std::exp(log_modulus_[node]);
  }
  for (WaveSystem& system : scans_) system.set_modulus(modulus_);
}

void Zone::assemble() {
  for (WaveSystem& system : scans_) system.assemble();
}

void Zone::factor() {
  for (WaveSystem& system : scans_) system.factor();
}

bool Zone::solve() {
  for (std::size_t scan = 0; scan < scans_.size(); ++scan) {
    if (!scans_[scan].solve(part(motion_, scan), kSolveTolerance, kMaxZoneRefinements))
      return false;
  }
  return true;
}

void Zone::find_residual(Field residual) const {
  std::ranges::transform(motion_, measured_, residual.begin(), std::minus());
}

void Zone::linearize() {
  for (std::size_t scan = 0; scan < scans_.size(); ++scan)
    scans_[scan].linearize(part(motion_, scan));
}

void Zone::apply_jacobian(Varying varying, ConstField step, Field change) {
  ConstField modulus_change;
  if (varying.modulus) {
    std::ranges::transform(modulus_, step, modulus_change_.begin(), times);
    modulus_change = modulus_change_;
  }
  std::ranges::fill(change, Complex());
  for (std::size_t scan = 0; scan < scans_.size(); ++scan) {
    const Field field = part(change, scan);
    if (varying.surface) {
      const Complex* from = &step[nodes()] + scan * surface_size();
      for (const Index node : region_.surface()) {
        for (Index k = 0; k < 3; ++k) field[3 * node + k] = *from++;
      }
    }
    scans_[scan].propagate(modulus_change, field);
  }
}

void Zone::apply_adjoint(Varying varying, ConstField residual, Field gradient) {
  std::ranges::fill(gradient, Complex());
  const Field by_modulus = gradient.first(varying.modulus ? nodes() : 0);
  for (std::size_t scan = 0; scan < scans_.size(); ++scan) {
    std::ranges::copy(part(residual, scan), work_.begin());
    scans_[scan].pull_back(work_, by_modulus);
    if (!varying.surface) continue;
    Complex* to = &gradient[nodes()] + scan * surface_size();
    for (const Index node : region_.surface()) {
      for (Index k = 0; k < 3; ++k) *to++ = work_[3 * node + k];
    }
  }
  for (std::size_t node = 0; node < by_modulus.size(); ++node) {
    by_modulus[node] = times(std::conj(modulus_[node]), by_modulus[node]);
  }
}

void Zone::find_strain_energy(Field energy) {
  std::ranges::fill(energy, Complex());
  for (WaveSystem& system : scans_) system.add_strain_energy(energy);
}

std::array<double, 2> Zone::fit(std::size_t scan) const {
  const ConstField measured = part(measured_, scan);
  const ConstField model = part(motion_, scan);
  double squares = 0;
  for (std::size_t k = 0; k < model.size(); ++k) squares += std::norm(model[k] - measured[k]);
  return {squares, squared_norm(measured)};
}

}  // namespace oarlock::elastography
