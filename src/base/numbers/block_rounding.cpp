#include "base/numbers/block_rounding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace onward {
namespace {

using Block = std::array<float, kRoundedBlock>;

/// Adds in an order that the compiler can vectorise.
float sum_of_block(Block x) {
  for (int i = 0; i < 16; ++i) x[i] += x[i + 16];
  for (int i = 0; i < 8; ++i) x[i] += x[i + 8];
  for (int i = 0; i < 4; ++i) x[i] += x[i + 4];
  return (x[0] + x[2]) + (x[1] + x[3]);
}

/// Returns the nearest level from `-middle` to `middle - 1`. A NaN gives the lowest.
float nearest_level(float x, float middle) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return std::min(middle - 1, std::max(-middle, x)) + kDropsFraction - kDropsFraction;
}

float nearest_bfloat16(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x8000) & 0xFFFF0000);
}

/// Tries a few places for the block's extreme number, near the lowest level. The scale for each is
/// fitted by least squares, in which large weights count for more, as they do in a model's result.
float best_4_bit_scale(const float* numbers, float extreme) {
  Block x;
  Block weights;
  for (int i = 0; i < kRoundedBlock; ++i) x[i] = numbers[i] / extreme;
  for (int i = 0; i < kRoundedBlock; ++i) weights[i] = 0.25F + x[i] * x[i];
  float best_fit = 0;
  float best_scale = -0.125F;
  for (const float place : {-8.0F, -7.0F, -7.33F, -7.67F, -8.33F, -8.67F, -9.0F}) {
    Block products;
    Block squares;
    for (int i = 0; i < kRoundedBlock; ++i) {
      const float level = nearest_level(x[i] * place, 8);
      products[i] = weights[i] * level * x[i];
      squares[i] = weights[i] * level * level;
    }
    const float product = sum_of_block(products);
    const float scale = product / sum_of_block(squares);
    if (scale * product > best_fit) {
      best_fit = scale * product;
      best_scale = scale;
    }
  }
  return best_scale * extreme;
}

float scale_for(const float* x, int bits) {
  // The bits of floats of one sign are ordered as the floats are, with infinity and NaN last.
  int32_t largest = 0;
  for (int i = 0; i < kRoundedBlock; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(x[i]) & INT32_MAX);
  const auto size = std::bit_cast<float>(largest);
  if (!std::isfinite(size)) return NAN;
  if (size < 1e-30F) return 0;
  if (bits == 8) return nearest_bfloat16(size / 127);
  const bool is_positive = std::count(x, x + kRoundedBlock, size) > 0;
  return nearest_bfloat16(best_4_bit_scale(x, is_positive ? size : -size));
}

}  // namespace

void round_blocks(const float* numbers, int64_t blocks, int bits, uint8_t* codes, float* scales) {
  const auto middle = static_cast<float>(1 << (bits - 1));
  for (int64_t block = 0; block < blocks; ++block, numbers += kRoundedBlock) {
    const float scale = scales[block] = scale_for(numbers, bits);
    const float inverse = scale != 0 ? 1 / scale : 0;
    std::array<uint8_t, kRoundedBlock> own;
    for (int i = 0; i < kRoundedBlock; ++i)
      own[i] = static_cast<int32_t>(nearest_level(numbers[i] * inverse, middle) + middle);
    if (bits == 8) codes = std::ranges::copy(own, codes).out;
    for (int i = 0; bits == 4 && i < kRoundedBlock; i += 2) *codes++ = own[i] | own[i + 1] << 4;
  }
}

}  // namespace onward
