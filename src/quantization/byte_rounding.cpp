#include "quantization/byte_rounding.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/numbers/block_rounding.h"

namespace onward::quantization {
namespace {

/// Two codes that are each up to a step too large then add up to at most 128.
constexpr float kLargestLevel = 126;

/// The bits of positive floats are ordered as they are, with NaN last, and those compare in
/// vectors.
int32_t size_bits(float x) { return std::bit_cast<int32_t>(x) & INT32_MAX; }

float largest_size(std::span<const float> row) {
  int32_t largest = 0;
  for (const float x : row) largest = std::max(largest, size_bits(x));
  return std::bit_cast<float>(largest);
}

/// A product pairs its terms in the order of the taps, and within a tap of the channels.
float largest_pair(std::span<const float> row, int64_t taps) {
  std::vector<float> reordered;
  for (int64_t tap = 0; taps > 1 && tap < taps; ++tap) {
    for (size_t k = tap; k < row.size(); k += taps) reordered.push_back(row[k]);
  }
  if (taps > 1) row = reordered;
  int32_t largest = 0;
  for (size_t i = 0; i < row.size() / 2; ++i)
    largest = std::max(largest, size_bits(row[2 * i] + row[2 * i + 1]));
  return std::bit_cast<float>(largest);
}

/// Neighbouring pixels are much alike, so the errors of a filter's taps mostly count by their sum.
/// This rounds the nearest misses the other way until that sum is least, as SQuant does.
/// The codes then lie less than one step from the weights.
void balance_taps(std::span<const float> weights, float scale, int8_t* codes) {
  const auto miss = [&](size_t k) { return weights[k] / scale - static_cast<float>(codes[k]); };
  float total = 0;
  for (size_t k = 0; k < weights.size(); ++k) total += miss(k);
  const float sign = total > 0 ? 1 : -1;
  for (int64_t flips = std::lround(std::abs(total)); flips > 0; --flips) {
    size_t best = 0;
    float largest = 0;
    for (size_t k = 0; k < weights.size(); ++k) {
      const float own = miss(k) * sign;
      best = own > largest ? k : best;
      largest = std::max(largest, own);
    }
    if (largest > 0) codes[best] = static_cast<int8_t>(codes[best] + static_cast<int>(sign));
  }
}

/// Calls `body(number, weights)` for each row of the layer's matrix.
void for_each_row(const Layer& layer, Team& team,
                  FunctionRef<void(int64_t, std::span<const float>)> body) {
  const Tensor rows = read_rows(layer.matrix(), team);
  const int64_t depth = rows.shape()[1];
  team.for_ranges(rows.shape()[0], 2.0 * static_cast<double>(depth), [&](int64_t row, int64_t end) {
    for (; row < end; ++row) body(row, rows.span<float>().subspan(row * depth, depth));
  });
}

}  // namespace

ByteRows round_to_bytes(const Layer& layer, bool meets_codes, std::span<const float> least_scales,
                        Team& team) {
  const int64_t count = layer.matrix().rows();
  const int64_t taps = layer.taps();

  ByteRows rounded = {Tensor(DType::kInt8, {count, layer.matrix().depth()}),
                      std::vector<float>(count)};
  for_each_row(layer, team, [&](int64_t row, std::span<const float> weights) {
    float size = largest_size(weights);
    if (!std::isfinite(size)) {
      fail(ErrorCode::kInvalidGraph,
           "the weights of '{}' have a NaN or an infinity; export the model again", layer.name());
    }
    if (meets_codes) size = std::max(size, largest_pair(weights, taps));
    const float least = least_scales.empty() ? 0 : least_scales[row];
    const float scale = rounded.scales[row] = std::max({size / kLargestLevel, least, 1e-20F});
    int8_t* codes = rounded.codes.data<int8_t>() + row * weights.size();
    for (size_t k = 0; k < weights.size(); ++k) {
      const float level = weights[k] / scale + kDropsFraction - kDropsFraction;
      codes[k] = static_cast<int8_t>(static_cast<int32_t>(level));
    }
    for (size_t k = 0; taps > 1 && k < weights.size(); k += taps)
      balance_taps(weights.subspan(k, taps), scale, codes + k);
  });
  return rounded;
}

std::vector<float> lost_means(const Layer& layer, const ByteRows& rounded,
                              std::span<const float> means, Team& team) {
  const int64_t taps = layer.taps();
  std::vector<float> spread;
  for (const float mean : means) spread.insert(spread.end(), taps, mean);
  std::vector<float> lost(rounded.scales.size());
  for_each_row(layer, team, [&](int64_t row, std::span<const float> weights) {
    const int8_t* codes = rounded.codes.data<int8_t>() + row * weights.size();
    const float* own = &spread[layer.first_channel(row) * taps];
    float sum = 0;
    for (size_t k = 0; k < weights.size(); ++k)
      sum += (weights[k] - static_cast<float>(codes[k]) * rounded.scales[row]) * own[k];
    lost[row] = sum;
  });
  return lost;
}

}  // namespace onward::quantization
