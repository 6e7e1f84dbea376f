#include "providers/cpu/compute/quantized/integer_winograd.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "providers/cpu/simd/images.h"

namespace onward::cpu {
namespace {

constexpr int64_t kCodeTile = 4;
constexpr int64_t kCodePoints = Tiles::kMaxPoints;

/// Returns the weights of one filter, less its zero point.
std::vector<int> centred_filter(const Tensor& weights, Broadcast<uint8_t> zeros, int64_t filter) {
  const int flip = is_signed_integer(weights.dtype()) ? 128 : 0;
  std::vector<int> centred(product(weights.shape(), 1));
  const uint8_t* codes = weights.data<uint8_t>() + filter * std::ssize(centred);
  for (int& each : centred) each = (*codes++ ^ flip) - (zeros[filter] ^ flip);
  return centred;
}

/// This is 24 times the usual transform, and 6 times for the last point.
std::array<int, 6> points_of_taps(int a, int b, int c) {
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

}  // namespace

bool IntegerWinograd::suits(const simd::Kernels& simd, const ops::Window& window,
                            const Tensor& weights, Broadcast<uint8_t> zeros) {
  // The packed weights take eight times the room, and are read in each run.
  constexpr int64_t kMostWeights = 128 << 10;
  constexpr int64_t kLeastTiles = 12;
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  if (simd.winograd_codes.input == nullptr || simd.codes.word_codes != 2 || window.size() != 2 ||
      channels % 16 != 0 || channels < 32 || filters < 16 || channels * filters > kMostWeights) {
    return false;
  }
  int64_t pixels = 1;
  int64_t tiles = 1;
  for (const auto& axis : window) {
    if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return false;
    const int64_t size = axis.output < 0 ? 256 : std::min<int64_t>(axis.output, 256);
    pixels *= size;
    tiles *= ceil_div(size, kCodeTile);
  }
  if (tiles < kLeastTiles || pixels < 8 * tiles) return false;
  for (int64_t filter = 0; filter < filters; ++filter) {
    int total = 0;
    int largest = 0;
    for (const int weight : centred_filter(weights, zeros, filter)) {
      total += std::abs(weight);
      largest = std::max(largest, std::abs(weight));
    }
    if (largest > INT16_MAX / (12 * 12) || total > (1 << 25) / 255) return false;
  }
  return true;
}

int64_t IntegerWinograd::packed_words(const simd::Kernels& simd, const Shape& weights) {
  return round_up(weights[0], simd.lanes) * kCodePoints * weights[1] / 2;
}

// Each panel of filters has a matrix for each point.
void IntegerWinograd::pack(const simd::Kernels& simd, const Tensor& weights,
                           Broadcast<uint8_t> zeros, int32_t* packed, Team& team) {
  const int64_t filters = weights.shape()[0];
  const int64_t depth = weights.shape()[1] / 2;
  team.for_each(ceil_div(filters, simd.panel_width), [&](int64_t panel, int) {
    const int64_t first = panel * simd.panel_width;
    const int64_t count = std::min(simd.panel_width, filters - first);
    const int64_t width = round_up(count, simd.lanes);
    std::vector<int16_t> halves(2 * kCodePoints * depth * width);
    for (int64_t j = 0; j < count; ++j) {
      const std::vector<int> filter = centred_filter(weights, zeros, first + j);
      for (int64_t channel = 0; channel < 2 * depth; ++channel) {
        const int* g = &filter[9 * channel];
        const std::array columns = {points_of_taps(g[0], g[3], g[6]),
                                    points_of_taps(g[1], g[4], g[7]),
                                    points_of_taps(g[2], g[5], g[8])};
        int64_t at = 2 * (channel / 2 * width + j) + channel % 2;
        for (size_t row = 0; row < 6; ++row) {
          for (const int point :
               points_of_taps(columns[0][row], columns[1][row], columns[2][row])) {
            halves[at] = static_cast<int16_t>(point);
            at += 2 * depth * width;
          }
        }
      }
    }
    std::memcpy(packed + first * kCodePoints * depth, halves.data(),
                halves.size() * sizeof(int16_t));
  });
}

IntegerWinograd::IntegerWinograd(const simd::Kernels& simd, const ops::Window& window,
                                 int64_t batch, DType dtype, const Shape& weights,
                                 IntegerPostOps post_ops, int threads)
    : simd_(&simd),
      tiles_(kCodeTile, window, batch),
      is_signed_(is_signed_integer(dtype)),
      depth_(weights[1] / 2),
      filters_(weights[0]),
      post_ops_(post_ops),
      threads_(threads),
      blocks_(tiles_.blocks(simd, 4 * (depth_ + simd.panel_width),
                            ceil_div(filters_, simd.panel_width), threads)),
      pixel_stride_(odd_lines(ceil_div(tiles_.count, blocks_) * depth_)),
      sum_stride_(odd_lines(ceil_div(tiles_.count, blocks_) * simd.panel_width)),
      thread_words_(kCodePoints * (pixel_stride_ + sum_stride_)) {}

void IntegerWinograd::run(Team& team, const IntegerOperands& operands, int32_t* scratch) const {
  const int64_t panels = ceil_div(filters_, simd_->panel_width);
  const std::vector<uint8_t> blank(2 * depth_, operands.a_zero[0]);
  std::vector<int64_t> transformed(threads_, -1);
  team.for_each(blocks_ * panels, [&](int64_t task, int member) {
    const int64_t block = task / panels;
    const int64_t first = tiles_.count * block / blocks_;
    const int64_t end = tiles_.count * (block + 1) / blocks_;
    int32_t* inputs = scratch + member * thread_words_;
    if (std::exchange(transformed[member], block) != block) {
      for (int64_t tile = first; tile < end; ++tile) {
        simd_->winograd_codes.input(tiles_.inputs<uint8_t>(tile, operands.a, blank).data(),
                                    2 * depth_, blank[0], is_signed_,
                                    inputs + (tile - first) * depth_, pixel_stride_);
      }
    }
    int32_t* sums = inputs + kCodePoints * pixel_stride_;
    const int64_t filter = task % panels * simd_->panel_width;
    multiply(inputs, end - first, operands.packed_b, filter, sums);
    transform_outputs(sums, first, end, filter, operands);
  });
}

void IntegerWinograd::multiply(const int32_t* inputs, int64_t tiles, const int32_t* weights,
                               int64_t filter, int32_t* sums) const {
  constexpr int64_t kOneStrip = 0;
  constexpr std::array<int32_t, simd::kMaxPanelWidth> kZeros = {};
  simd::IntegerPanel p{};
  p.a_stride = p.depth = depth_;
  p.strip_offsets = &kOneStrip;
  p.strips = 1;
  p.rows = tiles;
  p.c_stride = p.columns = round_up(std::min(simd_->panel_width, filters_ - filter), simd_->lanes);
  p.starts = kZeros.data();
  p.upcoming_bytes = 4 * depth_ * p.columns;
  weights += filter * kCodePoints * depth_;
  for (int64_t point = 0; point < kCodePoints; ++point) {
    p.a = inputs + point * pixel_stride_;
    p.b = weights;
    p.upcoming = weights += depth_ * p.columns;
    p.c = sums + point * sum_stride_;
    simd_->codes.multiply_panel(p);
  }
}

void IntegerWinograd::transform_outputs(const int32_t* sums, int64_t first, int64_t end,
                                        int64_t filter, const IntegerOperands& operands) const {
  const int64_t height = tiles_.rows.output;
  const int64_t width = tiles_.columns.output;
  std::vector<simd::TilePlace> places(end - first);
  for (simd::TilePlace& place : places) {
    const auto [image, row, column] = tiles_.origin_of(first++);
    place = {(image * height + row) * width + column, std::min(kCodeTile, height - row),
             std::min(kCodeTile, width - column)};
  }
  simd::IntegerPanel p{};
  p.columns = std::min(simd_->panel_width, filters_ - filter);
  p.c_stride = filters_;
  std::array<int32_t, simd::kMaxPanelWidth> starts = {};
  operands.offsets.from(filter).copy(p.columns, starts.data());
  p.starts = starts.data();
  const PanelEnding ending(operands, post_ops_, filter, filter, p);
  simd_->winograd_codes.output({sums, sum_stride_, places.data(), std::ssize(places), width}, p);
}

}  // namespace onward::cpu
