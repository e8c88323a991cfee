// Elementary functions on one Highway target: SLEEF's where it has that instruction set, and the
// C library's lane by lane elsewhere. Highway includes this header once for each target.
#if defined(OARLOCK_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_VECTOR_MATH_INL_H
#undef OARLOCK_VECTOR_MATH_INL_H
#else
#define OARLOCK_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "oarlock/optimize/model/cpu/interpreter.h"

// sleef.h declares only what the compiler's flags enable, so the functions are declared here.
#undef OARLOCK_SLEEF
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define OARLOCK_SLEEF(name, ulps) Sleef_##name##d8_##ulps##avx512f
#elif HWY_TARGET == HWY_AVX2
#define OARLOCK_SLEEF(name, ulps) Sleef_##name##d4_##ulps##avx2
#elif HWY_TARGET == HWY_SSE4
#define OARLOCK_SLEEF(name, ulps) Sleef_##name##d2_##ulps##sse4
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
#define OARLOCK_SLEEF(name, ulps) Sleef_##name##d2_##ulps##advsimd
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::optimize::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, kLanes>;
using V = hn::Vec<Tag>;

namespace math {

#undef OARLOCK_UNARY
#undef OARLOCK_BINARY
#ifdef OARLOCK_SLEEF

using Raw = decltype(V::raw);
#define OARLOCK_UNARY(name, ulps, scalar)        \
  extern "C" Raw OARLOCK_SLEEF(name, ulps)(Raw); \
  HWY_INLINE V name(V a) { return V{OARLOCK_SLEEF(name, ulps)(a.raw)}; }
#define OARLOCK_BINARY(name, ulps)                    \
  extern "C" Raw OARLOCK_SLEEF(name, ulps)(Raw, Raw); \
  HWY_INLINE V name(V a, V b) { return V{OARLOCK_SLEEF(name, ulps)(a.raw, b.raw)}; }

struct RawPair {
  Raw sine;
  Raw cosine;
};
extern "C" RawPair OARLOCK_SLEEF(sincos, u10)(Raw);

HWY_INLINE void sincos(V a, V& sine, V& cosine) {
  const RawPair both = OARLOCK_SLEEF(sincos, u10)(a.raw);
  sine = V{both.sine};
  cosine = V{both.cosine};
}

#else

template <class Function>
HWY_INLINE V lane_by_lane(V a, V b, Function function) {
  HWY_ALIGN double left[kLanes];
  HWY_ALIGN double right[kLanes];
  hn::Store(a, Tag(), left);
  hn::Store(b, Tag(), right);
  for (std::size_t k = 0; k < hn::Lanes(Tag()); ++k) left[k] = function(left[k], right[k]);
  return hn::Load(Tag(), left);
}

/// sin(πx) for |x| <= 1, exact at whole numbers.
inline double sin_half_turns(double x) {
  return std::sin(std::numbers::pi * (std::abs(x) > 0.5 ? std::copysign(1.0, x) - x : x));
}

HWY_INLINE void sincos(V a, V& sine, V& cosine) {
  sine = lane_by_lane(a, a, [](double x, double) { return std::sin(x); });
  cosine = lane_by_lane(a, a, [](double x, double) { return std::cos(x); });
}

#define OARLOCK_UNARY(name, ulps, scalar)                               \
  HWY_INLINE V name(V a) {                                              \
    return lane_by_lane(a, a, [](double x, double) { return scalar; }); \
  }
#define OARLOCK_BINARY(name, ulps)                                                 \
  HWY_INLINE V name(V a, V b) {                                                    \
    return lane_by_lane(a, b, [](double x, double y) { return std::name(x, y); }); \
  }

#endif

OARLOCK_UNARY(cbrt, u10, std::cbrt(x))
OARLOCK_UNARY(exp, u10, std::exp(x))
OARLOCK_UNARY(exp2, u10, std::exp2(x))
OARLOCK_UNARY(exp10, u10, std::pow(10.0, x))
OARLOCK_UNARY(expm1, u10, std::expm1(x))
OARLOCK_UNARY(log, u10, std::log(x))
OARLOCK_UNARY(log2, u10, std::log2(x))
OARLOCK_UNARY(log10, u10, std::log10(x))
OARLOCK_UNARY(log1p, u10, std::log1p(x))
OARLOCK_UNARY(sin, u10, std::sin(x))
OARLOCK_UNARY(cos, u10, std::cos(x))
OARLOCK_UNARY(tan, u10, std::tan(x))
OARLOCK_UNARY(sinpi, u05, sin_half_turns(x))
OARLOCK_UNARY(cospi, u05, sin_half_turns(0.5 - std::abs(x)))
OARLOCK_UNARY(asin, u10, std::asin(x))
OARLOCK_UNARY(acos, u10, std::acos(x))
OARLOCK_UNARY(atan, u10, std::atan(x))
OARLOCK_UNARY(sinh, u10, std::sinh(x))
OARLOCK_UNARY(cosh, u10, std::cosh(x))
OARLOCK_UNARY(tanh, u10, std::tanh(x))
OARLOCK_UNARY(asinh, u10, std::asinh(x))
OARLOCK_UNARY(acosh, u10, std::acosh(x))
OARLOCK_UNARY(atanh, u10, std::atanh(x))
OARLOCK_BINARY(pow, u10)
OARLOCK_BINARY(atan2, u10)
OARLOCK_BINARY(hypot, u05)

/// Brings the argument of `sinpi` or `cospi` into [−1, 1], exactly.
HWY_INLINE V reduce_half_turns(V a) {
  const V two = hn::Set(Tag(), 2);
  return hn::Sub(a, hn::Mul(two, hn::Round(hn::Div(a, two))));
}

}  // namespace math
}  // namespace oarlock::optimize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
