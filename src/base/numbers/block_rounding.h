// Rounding weights to a few bits each, with a scale for each block of them.
#pragma once

#include <cstdint>

namespace onward {

constexpr int64_t kRoundedBlock = 32;

/// Adding this and taking it away again rounds a float below 2^22 to the nearest integer, with ties
/// to even. Unlike a call to the library, that can be vectorised.
constexpr float kDropsFraction = 0x1.8p23F;

/// Rounds `blocks` blocks of numbers to codes of 4 or 8 bits, packed from the low bits up. Zero is
/// the middle code, and each scale is a number that bfloat16 holds.
void round_blocks(const float* numbers, int64_t blocks, int bits, uint8_t* codes, float* scales);

/// Returns the scale, which bfloat16 holds, for 4-bit codes of one block. It weighs each number's
/// squared error by its `importance`, which is positive.
float weighted_4_bit_scale(const float* numbers, const float* importance);

}  // namespace onward
