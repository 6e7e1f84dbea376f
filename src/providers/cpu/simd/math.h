// Transcendental functions, accurate to a few units in the last place.
//
// The coefficients minimise the relative error over the stated interval (weighted least squares,
// reweighted by Lawson's method). Each function passes NaN through.
#pragma once

#include <math.h>

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Evaluates a polynomial whose coefficients are given lowest power first.
template <class... Higher>
ONWARD_INLINE Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// Rounded holds the nearest integer to a number. Adding `magic` rounds it, and leaves the integer
/// in the low bits, plus the bias of a float's exponent.
struct Rounded {
  static ONWARD_INLINE Vec magic() { return splat(0x1.8p23F + 127); }

  ONWARD_INLINE explicit Rounded(Vec with_magic) : value(with_magic - magic()) {
    const hn::RebindToUnsigned<Tag> words;
    integer = hn::BitCast(hn::RebindToSigned<Tag>(),
                          hn::BitCast(words, with_magic) - hn::BitCast(words, magic()));
    power = hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(words, with_magic)));
  }

  Vec value;
  hn::Vec<hn::RebindToSigned<Tag>> integer;
  /// This is 2 to that power, from -126 on. It is infinite for 128.
  Vec power;
};

/// A SplitExp holds exp(x) as exp(`rest`) times 2 to the integer `exponent`.
struct SplitExp {
  ONWARD_INLINE explicit SplitExp(Vec x)
      : exponent(hn::MulAdd(x, splat(1.44269504F), Rounded::magic())),
        // ln 2 comes in two parts, of which the first multiplies exactly.
        rest(hn::MulAdd(exponent.value, splat(2.12194440e-4F),
                        hn::MulAdd(exponent.value, splat(-0.693359375F), x))) {}

  /// Returns exp(`rest`). The polynomial is within 1.1e-7 on [-ln(2) / 2, ln(2) / 2].
  ONWARD_INLINE Vec fraction() const {
    return polynomial(rest, 1.0F, 1.0F, 0.499992288F, 0.166671163F, 0.0418905511F, 0.00831247799F);
  }

  Rounded exponent;
  Vec rest;
};

/// Returns 2^n for n from -126 to 127, and 0 for -127.
ONWARD_INLINE Vec power_of_two(hn::Vec<hn::RebindToSigned<Tag>> n) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(n + hn::Set(hn::RebindToSigned<Tag>(), 127)));
}

ONWARD_INLINE Vec exp(Vec x) {
  const SplitExp split(clamp(x, splat(-104.0F), splat(89.0F)));
  const auto whole = split.exponent.integer;
  const auto half = hn::ShiftRight<1>(whole);  // One factor could not span the range.
  return split.fraction() * power_of_two(half) * power_of_two(whole - half);
}

/// Returns exp(x) for x up to 88. Results below 2e-35 are zero: subnormal weights would slow the
/// product after a softmax a hundredfold on some CPUs.
ONWARD_INLINE Vec exp_or_zero(Vec x) {
  const Vec low = splat(-80.0F);
  const SplitExp split(at_least(x, low));
  return hn::IfThenZeroElse(hn::Lt(x, low), split.fraction() * split.exponent.power);
}

/// Returns 2^x for x up to 0. Tiny results are zero, as in `exp_or_zero`.
ONWARD_INLINE Vec exp2_or_zero(Vec x) {
  const Vec low = splat(-115.0F);
#if HWY_TARGET == HWY_AVX3
  // The polynomial is within 1e-7 on [0, 1].
  const Vec fraction =
      polynomial(Vec{_mm512_reduce_ps(x.raw, _MM_FROUND_FLOOR)}, 1.0F, 0.693151312F, 0.24016445F,
                 0.0557999146F, 0.00901702829F, 0.00186713103F);
  return Vec{
      _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x.raw, low.raw, _CMP_NLT_UQ), fraction.raw, x.raw)};
#else
  const Rounded whole(x + Rounded::magic());
  // The polynomial is within 8e-8 on [-1 / 2, 1 / 2].
  const Vec fraction = polynomial(x - whole.value, 1.00000007F, 0.693146967F, 0.240221197F,
                                  0.0555071328F, 0.00967554156F, 0.0013276472F);
  return hn::IfThenZeroElse(hn::Lt(x, low), fraction * whole.power);
#endif
}

/// Returns exp(x) for x up to 0. Its error grows as it nears zero, where a softmax does not care.
ONWARD_INLINE Vec softmax_weight(Vec x) { return exp2_or_zero(x * splat(1.44269504F)); }

/// Returns 1 + exp(x), which is infinite from 88.4 on.
ONWARD_INLINE Vec one_plus_exp(Vec x) {
  const SplitExp split(clamp(x, splat(-20), splat(89)));
  return hn::MulAdd(split.fraction(), split.exponent.power, splat(1));
}

ONWARD_INLINE Vec sigmoid(Vec x) { return splat(1) / one_plus_exp(hn::Neg(x)); }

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

// GELU is max(x, 0) - |x| P(X > |x|). Going through erf would cancel in the negative tail.

#if HWY_TARGET == HWY_AVX3

/// Sixteen lanes hold a polynomial for each stretch of 0.4, which takes half the time of the form
/// below.
ONWARD_INLINE Vec gelu(Vec x) {
  // The table holds 0.4 times the tail, by power and interval. It is within 1e-7, and within 1e-4
  // of itself.
  alignas(kCacheLine) static constexpr float kTail[6][16] = {
      {0.200000003F, 0.1378313F, 0.0847421587F, 0.046027869F, 0.021919718F, 0.00910005439F,
       0.00327901472F, 0.0010220519F, 0.000274854858F, 6.36432233e-05F, 1.26684008e-05F,
       2.16498483e-06F, 3.17322559e-07F, 3.9855852e-08F, 4.28671454e-09F, 0},
      {-0.0638306662F, -0.0589230061F, -0.0463505052F, -0.0310697835F, -0.0177474376F,
       -0.00863864273F, -0.00358315441F, -0.00126646273F, -0.000381436112F, -9.7892218e-05F,
       -2.14074444e-05F, -3.98899874e-06F, -6.33339312e-07F, -8.56786215e-08F, -9.87554216e-09F, 0},
      {-1.05614629e-06F, 0.00471148035F, 0.00741448486F, 0.00745685073F, 0.00568024488F,
       0.0034563581F, 0.00172022032F, 0.000709134154F, 0.000243950519F, 7.03702244e-05F,
       1.70767125e-05F, 3.49420588e-06F, 6.0388453e-07F, 8.82614302e-08F, 1.09200124e-08F, 0},
      {0.0017062244F, 0.00132959569F, 0.000451757194F, -0.00036475755F, -0.000742605713F,
       -0.000694839866F, -0.000456143171F, -0.000230690159F, -9.33039046e-05F, -3.07604605e-05F,
       -8.35920036e-06F, -1.88597312e-06F, -3.55011537e-07F, -5.59528139e-08F, -7.40320738e-09F, 0},
      {-6.7928263e-06F, -0.000196514404F, -0.000246545824F, -0.000155342859F, -2.55988398e-05F,
       5.30627221e-05F, 6.5890672e-05F, 4.53028188e-05F, 2.23539901e-05F, 8.52193352e-06F,
       2.59334593e-06F, 6.41284373e-07F, 1.3027676e-07F, 2.19020997e-08F, 3.06303938e-09F, 0},
      {-3.64059633e-05F, -1.06970019e-05F, 1.65174952e-05F, 2.48808865e-05F, 1.57326522e-05F,
       3.02250623e-06F, -3.7759155e-06F, -4.48095534e-06F, -2.77598792e-06F, -1.21424534e-06F,
       -4.06812546e-07F, -1.08176899e-07F, -2.32763835e-08F, -4.10111411e-09F, -5.96411476e-10F,
       0}};
  const Vec u = at_most(hn::Abs(x) * splat(2.5F), splat(15));
  const __m512i stretch = _mm512_maskz_cvttps_epi32(0xFFFF, u.raw);
  const Vec within{_mm512_reduce_ps(u.raw, _MM_FROUND_FLOOR)};
  const auto coefficient = [&](int power) {
    return Vec{_mm512_maskz_permutexvar_ps(0xFFFF, stretch, load(kTail[power]).raw)};
  };
  Vec tail = coefficient(5);
  ONWARD_UNROLL for (int power = 4; power >= 0; --power) tail =
      hn::MulAdd(tail, within, coefficient(power));
  return hn::NegMulAdd(u, tail, at_least(x, splat(0)));
}

#else

ONWARD_INLINE Vec gelu(Vec x) {
  const Vec t = at_most(hn::Abs(x), splat(6));
  // This is log2 of the tail on [0, 6]. The tail is then within 1e-7, and within 1e-4 of itself.
  const Vec power =
      polynomial(t, -0.999999771F, -1.15111752F, -0.459101229F, -0.0528322051F, 0.00755456334F,
                 -0.000506916449F, -3.91694584e-05F, 1.02678559e-05F, -5.7550454e-07F);
  const Vec weight = hn::IfThenZeroElse(hn::Eq(t, splat(6)), t);
  return hn::NegMulAdd(weight, exp2_or_zero(power), at_least(x, splat(0)));
}

#endif

ONWARD_INLINE Vec tanh_gelu(Vec x) {
  return x / one_plus_exp(x * polynomial(x * x, -1.59576912F, -0.0713548163F));
}

ONWARD_INLINE Vec gelu_slope(Vec x) {
  const Vec t = clamp(x, splat(-12), splat(12));
  const Vec density = exp2_or_zero(hn::MulAdd(t * t, splat(-0.72134752F), splat(-1.32574806F)));
  return hn::MulAdd(t, density, polynomial(erf(t * splat(0.707106781F)), 0.5F, 0.5F));
}

ONWARD_INLINE Vec tanh_gelu_slope(Vec x) {
  const Vec t = clamp(x, splat(-9), splat(9));
  const Vec gate = sigmoid(t * polynomial(t * t, 1.59576912F, 0.0713548163F));
  const Vec inner_slope = polynomial(t * t, 1.59576912F, 0.214064449F);
  return hn::MulAdd(t * inner_slope, gate * (splat(1) - gate), gate);
}

/// Adding a number whose last place is float16's does the rounding.
ONWARD_INLINE Vec round_to_float16(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(65536));
  const Vec magic = at_least(hn::And(size, splat(kInfinity)) * splat(8192), splat(0.5F));
  const Vec rounded = size + magic - magic;
  return hn::CopySignToAbs(hn::IfThenElse(hn::Gt(rounded, splat(65504)), splat(kInfinity), rounded),
                           x);
}

ONWARD_INLINE Vec round_to_bfloat16(Vec x) {
  constexpr hn::RebindToUnsigned<Tag> kWords;
  const auto bits = hn::BitCast(kWords, x);
  const auto half = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1)) + hn::Set(kWords, 0x7FFF);
  const Vec rounded = hn::BitCast(kTag, hn::And(bits + half, hn::Set(kWords, 0xFFFF0000)));
  return hn::IfThenElse(hn::IsNaN(x), x, rounded);
}

/// Returns `fast`, except that the lanes which are not `ordinary` get what the C library's `exact`
/// gives for x.
ONWARD_INLINE Vec with_exceptions(Vec fast, hn::Mask<Tag> ordinary, Vec x, float (*exact)(float)) {
  if (hn::AllTrue(kTag, ordinary)) return fast;
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(ordinary, fast, load(lanes));
}

/// Returns cos(x) if `kCosine`, and otherwise sin(x).
template <bool kCosine>
ONWARD_INLINE Vec sine(Vec x) {
  const Vec phase = splat(kCosine ? 0.5F : 0);
  const Rounded turns(hn::MulAdd(x, splat(0.318309886F), phase) + Rounded::magic());
  // Pi comes in four parts, of which the first three multiply exactly for x within the limit below.
  const Vec n = turns.value - phase;
  Vec r = hn::NegMulAdd(n, splat(3.140625F), x);
  r = hn::NegMulAdd(n, splat(9.670257568359375e-4F), r);
  r = hn::NegMulAdd(n, splat(6.277114152908325e-7F), r);
  r = hn::NegMulAdd(n, splat(1.2154201256553421e-10F), r);
  r = hn::Xor(r, hn::BitCast(kTag, hn::ShiftLeft<31>(turns.integer)));
  // The polynomial is within 7e-9 on [-pi / 2, pi / 2].
  const Vec t = r * r;
  const Vec y = hn::MulAdd(
      r * t, polynomial(t, -0.166666595F, 0.00833306461F, -0.000198094748F, 2.60548129e-06F), r);
  return with_exceptions(clamp(y, splat(-1), splat(1)), hn::Lt(hn::Abs(x), splat(12000)), x,
                         kCosine ? cosf : sinf);
}

ONWARD_INLINE Vec log(Vec x) {
  // First x is split into m * 2^e, with m between the root of a half and the root of 2.
  const hn::RebindToSigned<Tag> integers;
  const auto bits = hn::BitCast(integers, hn::Abs(x));
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(integers, 0x3F3504F3));
  const Vec m = hn::BitCast(kTag, bits - hn::ShiftLeft<23>(exponent));
  const Vec s = (m - splat(1)) / (m + splat(1));
  const Vec of_m = s * polynomial(s * s, 2.0F, 0.666667765F, 0.399775269F, 0.298721559F);
  const Vec y = hn::MulAdd(hn::ConvertTo(kTag, exponent), splat(0.693147181F), of_m);
  return with_exceptions(y, hn::And(hn::Gt(x, splat(0x1p-126F)), hn::Lt(x, splat(0x1p127F))), x,
                         logf);
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
