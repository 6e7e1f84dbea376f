// The exponential in float64, without branches or calls, so that loops over it are vectorised. Each
// function is within two units in the last place.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace onward::cpu {

/// A SplitExponential holds exp(x) as (1 + `excess`) * `low_power` * `high_power`.
struct SplitExponential {
  explicit SplitExponential(double x) {
    // A sum with this is rounded to an integer, which it leaves in its low bits with an exponent's
    // bias.
    constexpr double kMagic = 0x1.8p52 + 1023;
    const auto power = [](double n) {
      return std::bit_cast<double>(std::bit_cast<uint64_t>(n + kMagic) << 52);
    };
    x = std::clamp(x, -746.0, 710.0);
    const double n = x * 1.4426950408889634 + kMagic - kMagic;
    // ln 2 comes in two parts, of which the first multiplies exactly.
    const double r = x - n * 0.693145751953125 - n * 1.4286068203094173e-6;
    double series = 0;
    double factorial = 6227020800;
    _Pragma("GCC unroll 12") for (int k = 13; k >= 2; factorial /= k--) series =
        series * r + 1 / factorial;
    excess = r + r * r * series;
    // One power of two could not span the range.
    const double half = n / 2 + kMagic - kMagic;
    low_power = power(half);
    high_power = power(n - half);
  }

  double excess;
  double low_power;
  double high_power;
};

inline double branchless_exp(double x) {
  const SplitExponential e(x);
  return (1 + e.excess) * e.low_power * e.high_power;
}

inline double branchless_tanh(double x) {
  const SplitExponential e(std::min(2 * std::abs(x), 40.0));
  const double power = e.low_power * e.high_power;
  const double less_one = power * e.excess + (power - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

}  // namespace onward::cpu
