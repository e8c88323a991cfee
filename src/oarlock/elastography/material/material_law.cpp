#include "oarlock/elastography/material/material_law.h"

// Highway compiles this file once for each SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oarlock/elastography/material/material_law.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "oarlock/elastography/material/lane_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::elastography::HWY_NAMESPACE {
namespace {

HWY_INLINE std::array<Numbers, 6> deviator(const PointTensors& tensor, Index point, Index lane) {
  std::array<Numbers, 6> result;
  for (int k = 0; k < 6; ++k) result[k] = Numbers::load(tensor[k][point], lane);
  const Numbers mean = (result[0] + result[1] + result[2]) * (1.0F / 3);
  for (int k = 0; k < 3; ++k) result[k] = result[k] - mean;
  return result;
}

using Director = std::array<hn::Vec<Numbers::Tag>, 6>;

HWY_INLINE Director load_director(const PointValues* numbers, Index point, Index lane) {
  Director director;
  for (std::size_t k = 0; k < 3; ++k) {
    const Numbers pair = Numbers::load(numbers[k][point], lane);
    director[2 * k] = pair.real;
    director[2 * k + 1] = pair.imag;
  }
  return director;
}

HWY_INLINE Numbers project(const Director& director, const PointTensors& tensor, Index point,
                           Index lane) {
  const auto term = [&](int k) { return Numbers::load(tensor[k][point], lane) * director[k]; };
  return term(0) + term(1) + term(2) + (term(3) + term(4) + term(5)) * 2;
}

}  // namespace

void add_directed_stress(const PointValues& modulus, const PointValues* director_numbers,
                         const PointTensors& strain, PointTensors& stress) {
  for (Index point = 0; point < kElementNodes; ++point) {
    for (Index lane = 0; lane < kLanes; lane += Numbers::kStep) {
      const Director director = load_director(director_numbers, point, lane);
      const Numbers size =
          Numbers::load(modulus[point], lane) * project(director, strain, point, lane);
      for (int k = 0; k < 6; ++k) {
        (Numbers::load(stress[k][point], lane) + size * director[k]).store(stress[k][point], lane);
      }
    }
  }
}

void directed_sensitivity(const PointValues* director_numbers, const PointTensors& strain,
                          const PointTensors& other, PointValues& derivative) {
  for (Index point = 0; point < kElementNodes; ++point) {
    for (Index lane = 0; lane < kLanes; lane += Numbers::kStep) {
      const Director director = load_director(director_numbers, point, lane);
      (project(director, strain, point, lane) * project(director, other, point, lane))
          .store(derivative[point], lane);
    }
  }
}

void add_isotropic_stress(const PointValues& modulus, const PointTensors& strain,
                          PointTensors& stress) {
  for (Index point = 0; point < kElementNodes; ++point) {
    for (Index lane = 0; lane < kLanes; lane += Numbers::kStep) {
      const Numbers twice = Numbers::load(modulus[point], lane) * 2;
      const auto shear = deviator(strain, point, lane);
      for (int k = 0; k < 6; ++k) {
        (Numbers::load(stress[k][point], lane) + twice * shear[k]).store(stress[k][point], lane);
      }
    }
  }
}

void isotropic_sensitivity(const PointTensors& strain, const PointTensors& other,
                           PointValues& derivative) {
  for (Index point = 0; point < kElementNodes; ++point) {
    for (Index lane = 0; lane < kLanes; lane += Numbers::kStep) {
      const auto a = deviator(strain, point, lane);
      const auto b = deviator(other, point, lane);
      const Numbers normal = a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
      const Numbers tangential = a[3] * b[3] + a[4] * b[4] + a[5] * b[5];
      (normal * 2 + tangential * 4).store(derivative[point], lane);
    }
  }
}

}  // namespace oarlock::elastography::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::elastography {
namespace {

HWY_EXPORT(add_isotropic_stress);
HWY_EXPORT(isotropic_sensitivity);
HWY_EXPORT(add_directed_stress);
HWY_EXPORT(directed_sensitivity);

}  // namespace

void add_stress(std::span<const PointValues> moduli, std::span<const PointValues> directors,
                const PointTensors& strain, PointTensors& stress) {
  HWY_DYNAMIC_DISPATCH(add_isotropic_stress)(moduli[0], strain, stress);
  for (std::size_t k = 1; k < moduli.size(); ++k) {
    HWY_DYNAMIC_DISPATCH(add_directed_stress)(moduli[k], &directors[3 * (k - 1)], strain, stress);
  }
}

void find_sensitivity(std::span<const PointValues> directors, const PointTensors& strain,
                      const PointTensors& other, std::span<PointValues> derivatives) {
  HWY_DYNAMIC_DISPATCH(isotropic_sensitivity)(strain, other, derivatives[0]);
  for (std::size_t k = 1; k < derivatives.size(); ++k) {
    HWY_DYNAMIC_DISPATCH(directed_sensitivity)
    (&directors[3 * (k - 1)], strain, other, derivatives[k]);
  }
}

}  // namespace oarlock::elastography
#endif
