// The rarer functions of one number, which are built on those of math.h and are as accurate.
#pragma once

#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

constexpr float kHalfPi = 1.57079633F;

inline Vec expm1(Vec x) {
  const SplitExp split(clamp(x, splat(-20), splat(89)));
  const Vec r = split.rest;
  const Vec near_zero = hn::MulAdd(
      r * r, polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040), r);
  // The whole power may be infinite where the result is not.
  const Vec half = power_of_two(split.exponent.integer - hn::Set(hn::RebindToSigned<Tag>(), 1));
  return hn::CopySign(hn::MulAdd(half, near_zero, half - splat(0.5F)) * splat(2), x);
}

inline Vec log1p(Vec x) {
  const Vec sum = x + splat(1);
  const Vec lost = (x - (sum - splat(1))) / sum;
  return hn::CopySign(log(sum) + hn::IfThenZeroElse(hn::IsNaN(lost), lost), x);
}

inline Vec tan(Vec x) { return sine<false>(x) / sine<true>(x); }

inline Vec atan(Vec x) {
  const auto is_large = hn::Gt(hn::Abs(x), splat(1));
  const Vec z = hn::IfThenElse(is_large, splat(1) / hn::Abs(x), hn::Abs(x));
  // The polynomial is within 2e-8 on [0, 1].
  const Vec y =
      hn::MulAdd(z * z * z,
                 polynomial(z * z, -0.333331527F, 0.199937726F, -0.142110526F, 0.106659925F,
                            -0.0755218539F, 0.0432114848F, -0.0163676757F, 0.00292062402F),
                 z);
  return hn::CopySign(hn::IfThenElse(is_large, splat(kHalfPi) - y, y), x);
}

/// An Arcsine holds asin |x| up to a half, and beyond that acos |x|, which does not cancel near 1.
struct Arcsine {
  ONWARD_INLINE explicit Arcsine(Vec x) : is_large(hn::Gt(hn::Abs(x), splat(0.5F))) {
    const Vec t = hn::IfThenElse(is_large, polynomial(hn::Abs(x), 0.5F, -0.5F), x * x);
    const Vec z = hn::IfThenElse(is_large, hn::Sqrt(t) * splat(2), hn::Abs(x));
    // The polynomial is within 5e-9 on [0, 1 / 2].
    angle = hn::MulAdd(
        z * t,
        polynomial(t, 0.166667525F, 0.0749529717F, 0.045470441F, 0.0241791654F, 0.0421669465F), z);
  }

  hn::Mask<Tag> is_large;
  Vec angle;
};

inline Vec asin(Vec x) {
  const Arcsine a(x);
  return hn::CopySign(hn::IfThenElse(a.is_large, splat(kHalfPi) - a.angle, a.angle), x);
}

inline Vec acos(Vec x) {
  const Arcsine a(x);
  const Vec large = hn::IfThenElse(hn::Lt(x, splat(0)), splat(2 * kHalfPi) - a.angle, a.angle);
  return hn::IfThenElse(a.is_large, large, splat(kHalfPi) - hn::CopySign(a.angle, x));
}

inline Vec sinh(Vec x) {
  const Vec e = expm1(hn::Abs(x));
  const Vec y = hn::CopySign((e + e / (e + splat(1))) * splat(0.5F), x);
  return with_exceptions(y, hn::Lt(hn::Abs(x), splat(88)), x, sinhf);
}

inline Vec cosh(Vec x) {
  const Vec e = exp(hn::Abs(x));
  return with_exceptions((e + splat(1) / e) * splat(0.5F), hn::Lt(hn::Abs(x), splat(88)), x, coshf);
}

inline Vec asinh(Vec x) {
  const Vec y = log1p(hn::Abs(x) + x * x / (splat(1) + hn::Sqrt(hn::MulAdd(x, x, splat(1)))));
  return with_exceptions(hn::CopySign(y, x), hn::Lt(hn::Abs(x), splat(1e18F)), x, asinhf);
}

inline Vec acosh(Vec x) {
  const Vec t = x - splat(1);
  return with_exceptions(log1p(t + hn::Sqrt(t * (t + splat(2)))),
                         hn::And(hn::Ge(x, splat(1)), hn::Lt(x, splat(1e18F))), x, acoshf);
}

inline Vec atanh(Vec x) {
  const Vec size = hn::Abs(x);
  return hn::CopySign(log1p((size + size) / (splat(1) - size)) * splat(0.5F), x);
}

// Some instruction sets lose the sign of a zero in these.
inline Vec floor(Vec x) { return hn::CopySign(hn::Floor(x), x); }
inline Vec ceil(Vec x) { return hn::CopySign(hn::Ceil(x), x); }
inline Vec round(Vec x) { return hn::CopySign(hn::Round(x), x); }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
