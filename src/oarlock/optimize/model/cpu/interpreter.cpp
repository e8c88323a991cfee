#include "oarlock/optimize/model/cpu/interpreter.h"

#include <algorithm>
#include <cstring>

// Highway compiles this file once for each SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oarlock/optimize/model/cpu/interpreter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "oarlock/optimize/model/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::optimize::HWY_NAMESPACE {
namespace {

constexpr Index kStep = hn::MaxLanes(Tag());

/// A register, or a constant, whose mask of zero keeps every load on its one vector.
struct Operand {
  HWY_INLINE V at(Index lane) const { return hn::Load(Tag(), data + (lane & mask)); }

  const double* data;
  Index mask;
};

/// The operands and the result of one instruction.
struct Loop {
  template <V (*kFunction)(V)>
  HWY_INLINE void unary() const {
    for (Index lane = 0; lane < count; lane += kStep) {
      hn::Store(kFunction(a.at(lane)), Tag(), result + lane);
    }
  }

  template <V (*kFunction)(V, V)>
  HWY_INLINE void binary() const {
    for (Index lane = 0; lane < count; lane += kStep) {
      hn::Store(kFunction(a.at(lane), b.at(lane)), Tag(), result + lane);
    }
  }

  Operand a;
  Operand b;
  double* result;
  Index count;
};

HWY_INLINE V zero() { return hn::Zero(Tag()); }
HWY_INLINE V one() { return hn::Set(Tag(), 1); }

HWY_INLINE V negate(V a) { return hn::Neg(a); }
HWY_INLINE V absolute(V a) { return hn::Abs(a); }
HWY_INLINE V square_root(V a) { return hn::Sqrt(a); }
HWY_INLINE V sin_pi(V a) { return math::sinpi(math::reduce_half_turns(a)); }
HWY_INLINE V cos_pi(V a) { return math::cospi(math::reduce_half_turns(a)); }
HWY_INLINE V round_down(V a) { return hn::Floor(a); }
HWY_INLINE V round_up(V a) { return hn::Ceil(a); }
HWY_INLINE V add(V a, V b) { return hn::Add(a, b); }
HWY_INLINE V subtract(V a, V b) { return hn::Sub(a, b); }
HWY_INLINE V multiply(V a, V b) { return hn::Mul(a, b); }
HWY_INLINE V divide(V a, V b) { return hn::Div(a, b); }
HWY_INLINE V less(V a, V b) { return hn::IfThenElseZero(hn::Lt(a, b), one()); }
HWY_INLINE V guard(V a, V b) { return hn::IfThenZeroElse(hn::Eq(a, zero()), hn::Mul(a, b)); }
HWY_INLINE V sign_bit(V a) { return less(hn::CopySign(one(), a), zero()); }
HWY_INLINE V signum(V a) {
  return hn::IfThenElse(hn::Gt(hn::Abs(a), zero()), hn::CopySign(one(), a), a);
}
// Unlike the processor's own, these two give NaN if either argument is NaN.
HWY_INLINE V larger(V a, V b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE V smaller(V a, V b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }

HWY_INLINE void compute(Op op, const Loop loop) {
  switch (op) {
    case Op::kNegate: return loop.unary<negate>();
    case Op::kAbs: return loop.unary<absolute>();
    case Op::kSqrt: return loop.unary<square_root>();
    case Op::kCbrt: return loop.unary<math::cbrt>();
    case Op::kExp: return loop.unary<math::exp>();
    case Op::kExp2: return loop.unary<math::exp2>();
    case Op::kExp10: return loop.unary<math::exp10>();
    case Op::kExpm1: return loop.unary<math::expm1>();
    case Op::kLog: return loop.unary<math::log>();
    case Op::kLog2: return loop.unary<math::log2>();
    case Op::kLog10: return loop.unary<math::log10>();
    case Op::kLog1p: return loop.unary<math::log1p>();
    case Op::kSin: return loop.unary<math::sin>();
    case Op::kCos: return loop.unary<math::cos>();
    case Op::kTan: return loop.unary<math::tan>();
    case Op::kSinPi: return loop.unary<sin_pi>();
    case Op::kCosPi: return loop.unary<cos_pi>();
    case Op::kAsin: return loop.unary<math::asin>();
    case Op::kAcos: return loop.unary<math::acos>();
    case Op::kAtan: return loop.unary<math::atan>();
    case Op::kSinh: return loop.unary<math::sinh>();
    case Op::kCosh: return loop.unary<math::cosh>();
    case Op::kTanh: return loop.unary<math::tanh>();
    case Op::kAsinh: return loop.unary<math::asinh>();
    case Op::kAcosh: return loop.unary<math::acosh>();
    case Op::kAtanh: return loop.unary<math::atanh>();
    case Op::kSign: return loop.unary<signum>();
    case Op::kSignBit: return loop.unary<sign_bit>();
    case Op::kFloor: return loop.unary<round_down>();
    case Op::kCeil: return loop.unary<round_up>();
    case Op::kAdd: return loop.binary<add>();
    case Op::kSubtract: return loop.binary<subtract>();
    case Op::kMultiply: return loop.binary<multiply>();
    case Op::kDivide: return loop.binary<divide>();
    case Op::kPow: return loop.binary<math::pow>();
    case Op::kAtan2: return loop.binary<math::atan2>();
    case Op::kHypot: return loop.binary<math::hypot>();
    case Op::kMax: return loop.binary<larger>();
    case Op::kMin: return loop.binary<smaller>();
    case Op::kLess: return loop.binary<less>();
    case Op::kGuard: return loop.binary<guard>();
    default: return;  // The caller handles inputs and stores.
  }
}

void gather(const double* from, const Places& places, const Batch& batch, double* to) {
  if (places.is_consecutive()) {
    std::memcpy(to, from + places.first + batch.first, batch.count * sizeof(double));
    return;
  }
  const Index* const listed = places.listed.data() + batch.first;
  for (Index k = 0; k < batch.count; ++k) to[k] = from[listed[k]];
}

void load(const Instruction& step, const Batch& batch, const TapeInputs& inputs, double* to) {
  const Pattern& pattern = *batch.pattern;
  if (step.op == Op::kVariable) {
    gather(inputs.variables, pattern.variables[step.a], batch, to);
  } else if (step.op == Op::kParameter) {
    gather(inputs.parameters, pattern.parameters[step.a], batch, to);
  } else if (step.op == Op::kColumn) {
    std::memcpy(to, pattern.columns[step.a]->data() + batch.first, batch.count * sizeof(double));
  } else if (pattern.is_objective()) {
    std::fill_n(to, batch.count, inputs.objective_weight);
  } else {
    gather(inputs.multipliers, *pattern.rows, batch, to);
  }
  // SLEEF picks its method for a whole vector, so spare lanes must not hold stale numbers.
  std::fill(to + batch.count, to + register_size(batch.count), to[batch.count - 1]);
}

}  // namespace

void interpret(const Batch& batch, const TapeInputs& inputs, double* registers, double* terms) {
  const std::ptrdiff_t size = register_size(batch.count);
  const auto operand = [&](Index code) {
    return code >= 0 ? Operand{registers + code * size, ~0}
                     : Operand{batch.constants + std::ptrdiff_t{~code} * kLanes, 0};
  };
  for (const Instruction& step : batch.tape->code) {
    if (step.op == Op::kStore) {
      double* const out =
          terms + (batch.offset + step.result * batch.pattern->elements + batch.first);
      if (step.a >= 0) {
        std::memcpy(out, operand(step.a).data, batch.count * sizeof(double));
      } else {
        std::fill_n(out, batch.count, *operand(step.a).data);
      }
    } else if (arity(step.op) == 0) {
      load(step, batch, inputs, registers + step.result * size);
    } else {
      compute(step.op,
              {operand(step.a), operand(step.b), registers + step.result * size, batch.count});
    }
  }
}

Interpreter interpreter() { return interpret; }

}  // namespace oarlock::optimize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::optimize {

HWY_EXPORT(interpreter);

Interpreter select_interpreter() { return HWY_DYNAMIC_DISPATCH(interpreter)(); }

}  // namespace oarlock::optimize
#endif
