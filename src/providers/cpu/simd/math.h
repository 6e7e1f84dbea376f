// Transcendental functions, accurate to a few units in the last place.
//
// The coefficients minimise the relative error over the stated interval (weighted least squares,
// reweighted by Lawson's method). Each function passes NaN through.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Lowest power first.
template <class... Higher>
ONWARD_INLINE Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// exp(x) as `fraction` times 2 to the integer `exponent`.
struct SplitExp {
  Vec fraction;
  hn::Vec<hn::RebindToSigned<Tag>> exponent;

  ONWARD_INLINE explicit SplitExp(Vec x) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    const Vec magic = splat(12582912.0F);
    const Vec shifted = hn::MulAdd(x, splat(1.44269504F), magic);
    const Vec n = shifted - magic;
    // ln 2, in two parts whose first multiplies exactly.
    const Vec r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
    // On [-ln(2) / 2, ln(2) / 2], within 1.1e-7.
    fraction = polynomial(r, 1.0F, 1.0F, 0.499992288F, 0.166671163F, 0.0418905511F, 0.00831247799F);
    const hn::RebindToSigned<Tag> integers;
    exponent = hn::BitCast(integers, shifted) - hn::BitCast(integers, magic);
  }
};

/// 2^n for n from -126 to 127, and 0 for -127.
ONWARD_INLINE Vec power_of_two(hn::Vec<hn::RebindToSigned<Tag>> n) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(n + hn::Set(hn::RebindToSigned<Tag>(), 127)));
}

ONWARD_INLINE Vec exp(Vec x) {
  const SplitExp split(clamp(x, splat(-104.0F), splat(89.0F)));
  const auto half = hn::ShiftRight<1>(split.exponent);  // One factor could not span the range.
  return split.fraction * power_of_two(half) * power_of_two(split.exponent - half);
}

/// For x up to 88. Results below 2e-35 are zero: subnormal weights would slow the product after a
/// softmax a hundredfold on some CPUs.
ONWARD_INLINE Vec exp_or_zero(Vec x) {
  const Vec low = splat(-80.0F);
  const SplitExp split(at_least(x, low));
  return hn::IfThenZeroElse(hn::Lt(x, low), split.fraction * power_of_two(split.exponent));
}

ONWARD_INLINE Vec sigmoid(Vec x) {
  const Vec e = exp_or_zero(hn::Neg(hn::Abs(x)));
  const Vec one = splat(1);
  return hn::IfThenElse(hn::Lt(x, splat(0)), e, one) / (one + e);
}

// These two are x P(x^2) / Q(x^2). Past the interval the square is held, so the quotient grows
// beyond 1 and is clamped to exactly that.

ONWARD_INLINE Vec tanh(Vec x) {
  const Vec t = at_most(x * x, splat(9.0F * 9.0F));
  const Vec p = polynomial(t, 1.0F, 0.133810267F, 0.00349558913F, 2.0609099e-05F, 1.33546827e-08F);
  const Vec q = polynomial(t, 1.0F, 0.467143416F, 0.0258769859F, 0.000328563649F, 7.77656737e-07F);
  return clamp(x * (p / q), splat(-1), splat(1));
}

ONWARD_INLINE Vec erf(Vec x) {
  const Vec t = at_most(x * x, splat(3.9F * 3.9F));
  const Vec p = polynomial(t, 1.12837911F, 0.189667597F, 0.0526681878F, 0.00373838004F,
                           0.000285063114F, 2.06646928e-06F);
  const Vec q = polynomial(t, 1.0F, 0.501421332F, 0.113819279F, 0.014914345F, 0.00115738472F,
                           3.82700273e-05F);
  return clamp(x * (p / q), splat(-1), splat(1));
}

ONWARD_INLINE Vec gelu(Vec x) {
  const Vec half = x * splat(0.5F);
  return hn::MulAdd(half, erf(x * splat(0.707106781F)), half);
}

ONWARD_INLINE Vec tanh_gelu(Vec x) {
  const Vec half = x * splat(0.5F);
  return hn::MulAdd(half, tanh(x * polynomial(x * x, 0.797884561F, 0.0356774081F)), half);
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
