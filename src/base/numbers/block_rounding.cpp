#include "base/numbers/block_rounding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace onward {
namespace {

/// The compiler does not vectorise a clamp of floats by itself.
using Four = float __attribute__((vector_size(16)));
using Block = std::array<Four, kRoundedBlock / 4>;

float sum_of_four(Four x) { return (x[0] + x[2]) + (x[1] + x[3]); }

/// Returns the nearest levels from `-middle` to `middle - 1`. A NaN gives the lowest.
Four nearest_levels(Four x, float middle) {
  const Four lowest = Four{} - middle;
  const Four highest = Four{} + (middle - 1);
  x = x > lowest ? x : lowest;
  return (x < highest ? x : highest) + kDropsFraction - kDropsFraction;
}

Block scaled_block(const float* numbers, float factor) {
  Block x;
  std::memcpy(x.data(), numbers, sizeof x);
  for (Four& each : x) each *= factor;
  return x;
}

float nearest_bfloat16(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x8000) & 0xFFFF0000);
}

/// Tries a few places for the block's extreme number, near the lowest level. The scale for each is
/// fitted by least squares, where `weigh(levels, i)` gives four numbers their say.
template <class Weigh>
float best_4_bit_scale(const float* numbers, float extreme, std::initializer_list<float> places,
                       const Weigh& weigh) {
  const Block x = scaled_block(numbers, 1 / extreme);
  float best_fit = 0;
  float best_scale = -0.125F;
  for (const float place : places) {
    Four products = {};
    Four squares = {};
    for (size_t i = 0; i < x.size(); ++i) {
      const Four levels = nearest_levels(x[i] * place, 8);
      const Four weighted = weigh(levels, i);
      products += weighted * x[i];
      squares += weighted * levels;
    }
    const float product = sum_of_four(products);
    const float scale = product / sum_of_four(squares);
    if (scale * product > best_fit) {
      best_fit = scale * product;
      best_scale = scale;
    }
  }
  return best_scale * extreme;
}

/// `fit` gives the scale from the number that is farthest from zero.
template <class Fit>
float fitted_scale(const float* x, const Fit& fit) {
  // The bits of floats of one sign are ordered as the floats are, with infinity and NaN last.
  int32_t largest = 0;
  int32_t highest = 0;
  for (int i = 0; i < kRoundedBlock; ++i) {
    largest = std::max(largest, std::bit_cast<int32_t>(x[i]) & INT32_MAX);
    highest = std::max(highest, std::bit_cast<int32_t>(x[i]));
  }
  const auto size = std::bit_cast<float>(largest);
  if (!std::isfinite(size)) return NAN;
  if (size < 1e-30F) return 0;
  return nearest_bfloat16(fit(highest == largest ? size : -size));
}

/// Giving large weights a greater say raises the KL divergence of SmolLM2.
float scale_for(const float* x, int bits) {
  return fitted_scale(x, [&](float extreme) {
    if (bits == 8) return std::abs(extreme) / 127;
    return best_4_bit_scale(x, extreme, {-8.0F, -7.0F, -7.33F, -7.67F, -8.33F, -8.67F, -9.0F},
                            [](Four levels, size_t) { return levels; });
  });
}

}  // namespace

float weighted_4_bit_scale(const float* numbers, const float* importance) {
  const Block weights = scaled_block(importance, 1);
  return fitted_scale(numbers, [&](float extreme) {
    return best_4_bit_scale(numbers, extreme,
                            {-8.0F, -6.6F, -6.8F, -7.0F, -7.2F, -7.4F,  -7.6F, -7.8F, -8.2F, -8.4F,
                             -8.6F, -8.8F, -9.0F, -9.3F, -9.6F, -10.0F, 6.7F,  7.0F,  7.3F,  7.6F},
                            [&](Four levels, size_t i) { return levels * weights[i]; });
  });
}

void round_blocks(const float* numbers, int64_t blocks, int bits, uint8_t* codes, float* scales) {
  const auto middle = static_cast<float>(1 << (bits - 1));
  for (int64_t block = 0; block < blocks; ++block, numbers += kRoundedBlock) {
    const float scale = scales[block] = scale_for(numbers, bits);
    Block levels = scaled_block(numbers, scale != 0 ? 1 / scale : 0);
    for (Four& each : levels) each = nearest_levels(each, middle) + middle;
    const auto shifted = std::bit_cast<std::array<float, kRoundedBlock>>(levels);
    std::array<uint8_t, kRoundedBlock> own;
    for (int i = 0; i < kRoundedBlock; ++i) own[i] = static_cast<int32_t>(shifted[i]);
    if (bits == 8) codes = std::ranges::copy(own, codes).out;
    for (int i = 0; bits == 4 && i < kRoundedBlock; i += 2) *codes++ = own[i] | own[i + 1] << 4;
  }
}

}  // namespace onward
