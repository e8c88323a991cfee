#include "oarlock/elastography/inversion/zone.h"

#include <gtest/gtest.h>

#include <random>

#include "oarlock/elastography/inversion/total_variation.h"

namespace oarlock::elastography {
namespace {

constexpr Zone::Varying kBoth{.modulus = true, .surface = true};
const Grid kZoneGrid{{9, 7, 7}, {2e-3, 2.5e-3, 1.8e-3}};

/// A zone with a corner cut out of it, an uneven modulus, and two scans that fit it badly.
class OneZone : public testing::Test {
 protected:
  OneZone() {
    start = random_field(zone.nodes(), 0.1F);
    for (Complex& value : start) value += std::log(Complex(3000, 1200));
    zone.load({0, 0, 0}, start, std::array{1.0, 2.0});
  }

  static std::vector<std::uint8_t> notched_mask() {
    std::vector<std::uint8_t> mask(kZoneGrid.voxels(), 1);
    mask[0] = 0;
    return mask;
  }

  Array<Complex> random_field(std::size_t size, float spread) {
    std::uniform_real_distribution<float> part(-spread, spread);
    Array<Complex> field(size);
    for (Complex& value : field) value = {part(random), part(random)};
    return field;
  }

  std::vector<Measurement> measure() {
    Array<Complex> waves;
    Box{kZoneGrid.shape}.for_each([&](const Point& at, Index /*voxel*/) {
      for (int k = 0; k < 3; ++k) waves.push_back(std::polar(1.0F, 0.5F * float(at[(k + 1) % 3])));
    });
    return prepare_measurements(domain, std::array{Scan{waves, 30}, Scan{waves, 70}}, {});
  }

  /// The misfit after `length` times a step of the parameters, from a new factorization.
  double misfit(float length, ConstField step) {
    zone.load({0, 0, 0}, start, std::array{1.0, 2.0});
    zone.set_log_modulus(start, length, step);
    const Complex* next = &step[zone.nodes()];
    for (Index scan = 0; scan < 2; ++scan) {
      const Field motion = zone.motion().subspan(std::size_t(scan) * 3 * zone.nodes());
      for (const Index node : zone.region().surface()) {
        for (Index k = 0; k < 3; ++k) motion[3 * node + k] += length * *next++;
      }
    }
    zone.assemble();
    zone.factor();
    EXPECT_TRUE(zone.solve());
    zone.find_residual(residual);
    return 0.5 * squared_norm(residual);
  }

  std::mt19937 random{5};
  Domain domain{kZoneGrid, notched_mask()};
  std::vector<Measurement> measurements = measure();
  Discretization discretization{domain, domain.box(), Team(1)};
  Zone zone{domain, discretization, measurements};
  Array<Complex> start;
  Array<Complex> residual = Array<Complex>(zone.motion().size());
};

TEST_F(OneZone, TheAdjointGradientMatchesFiniteDifferences) {
  Array<Complex> gradient(zone.parameter_count(), Complex());
  misfit(0, gradient);
  zone.linearize();
  zone.apply_adjoint(kBoth, residual, gradient);

  // The real and the imaginary parts of the modulus, and of the surface, each on their own.
  for (const bool of_modulus : {true, false}) {
    for (const Complex unit : {Complex(1, 0), Complex(0, 1)}) {
      Array<Complex> step = random_field(gradient.size(), 1);
      for (Index k = 0; k < Index(step.size()); ++k) {
        const bool rises = (std::conj(unit) * gradient[k]).real() > 0;
        const float size = std::abs(step[k].real()) * (rises ? 1.0F : -0.3F);
        step[k] = (k < zone.nodes()) == of_modulus ? size * unit : 0;
      }
      constexpr float kLength = 0.02F;
      const double difference = (misfit(kLength, step) - misfit(-kLength, step)) / (2 * kLength);
      EXPECT_NEAR(real_dot(gradient, step) / difference, 1, 5e-3) << of_modulus << unit;
    }
  }
}

TEST_F(OneZone, TheAdjointIsThatOfTheJacobian) {
  const Array<Complex> step = random_field(zone.parameter_count(), 1);
  misfit(0, step);
  zone.linearize();
  Array<Complex> change(residual.size());
  Array<Complex> pulled_back(step.size());
  zone.apply_jacobian(kBoth, step, change);
  zone.apply_adjoint(kBoth, change, pulled_back);
  EXPECT_NEAR(real_dot(step, pulled_back) / squared_norm(change), 1, 1e-3);
}

TEST_F(OneZone, TheGradientOfTotalVariationMatchesFiniteDifferences) {
  const VariationAnalysis analysis(domain.box());
  TotalVariation variation(analysis, zone.region(), domain.aspect());
  variation.configure({.weight = 2, .knee = 0.3F, .looks_back = {true, false, true}});
  variation.linearize(start);
  Array<Complex> gradient(start.size(), Complex());
  variation.add_product(start, gradient);

  const auto penalty_at = [&](float length) {
    Array<Complex> moved = start;
    add_scaled(length, gradient, moved);
    return variation.penalty(moved);
  };
  EXPECT_NEAR((penalty_at(1e-4F) - penalty_at(-1e-4F)) / 2e-4 / squared_norm(gradient), 1, 2e-3);
}

}  // namespace
}  // namespace oarlock::elastography
