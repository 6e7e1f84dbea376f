#include "providers/cpu/compute/convolution/winograd.h"

#include <algorithm>

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/products.h"

namespace onward::cpu {
namespace {

/// Each block streams all the weights past, which needs this many tiles to hide.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 48;
constexpr int64_t kTileBlockBytes = int64_t{512} << 10;
/// Channels times filters. Larger layers would take too much memory.
constexpr int64_t kMaxWeightsForFour = 128 << 10;
constexpr int64_t kMaxWeightsForTwo = 1 << 20;

/// Returns a square of pixels from images of this height and width.
Tiles::Pixels square_at(const Tiles::Origin& corner, int64_t size, int64_t height, int64_t width,
                        const float* images, std::span<const float> blank) {
  Tiles::Pixels pixels;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t row = corner.row + i;
    for (int64_t j = 0; j < size; ++j) {
      const int64_t column = corner.column + j;
      const bool is_inside = row >= 0 && row < height && column >= 0 && column < width;
      const int64_t pixel = (corner.image * height + row) * width + column;
      pixels[i * size + j] = is_inside ? images + pixel * std::ssize(blank) : blank.data();
    }
  }
  return pixels;
}

}  // namespace

// The weights grow by 4 or by 16/9, and are read from memory in every run. That pays only if there
// are enough tiles to use them on: on 14x14 maps the large tile is no faster than the small one.
int64_t best_winograd_tile(int64_t channels, int64_t filters, int64_t height, int64_t width,
                           Words direct) {
  if (channels < 16 || filters < 16) return 0;
  const auto tiles = [&](int64_t n) {
    const bool is_known = height >= 0 && width >= 0;
    return is_known ? ceil_div(std::min<int64_t>(height, 64), n) *
                          ceil_div(std::min<int64_t>(width, 64), n)
                    : INT64_MAX;
  };
  const int64_t weights = channels * filters;
  if (weights <= kMaxWeightsForFour && tiles(4) >= 25) return 4;
  // The small tile saves about as much as bfloat16 does.
  return direct == Words::kFloat32 && weights <= kMaxWeightsForTwo && tiles(2) >= 12 ? 2 : 0;
}

int64_t best_tile_for_changing_weights(const ops::Window& window, int64_t batch, int64_t channels,
                                       int64_t filters, Words direct) {
  /// Laying out a weight takes as long as multiplying this many rows by it.
  constexpr int64_t kLayoutRows = 24;
  const auto suits = [](const auto& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (window.size() != 2 || !std::ranges::all_of(window, suits) || channels < 16 || filters < 16 ||
      channels * filters > kMaxWeightsForTwo) {
    return 0;
  }
  int64_t best = 0;
  int64_t least = 9 * (words_in(batch * window[0].output * window[1].output, direct) + kLayoutRows);
  for (const int64_t size : {2, 4}) {
    const Tiles tiles(size, window, batch);
    // Transforming a tile's point takes as long as multiplying it by 32 filters.
    const int64_t transforms = tiles.count * 32 * (channels + filters) / (channels * filters);
    const int64_t cost = tiles.points * (tiles.count + transforms + kLayoutRows);
    if (cost < least) best = size, least = cost;
  }
  return best;
}

Tiles::Tiles(int64_t size, const ops::Window& window, int64_t batch)
    : size(size),
      points((size + 2) * (size + 2)),
      rows(window[0]),
      columns(window[1]),
      count(batch * ceil_div(rows.output, size) * ceil_div(columns.output, size)) {}

Tiles::Origin Tiles::origin_of(int64_t tile) const {
  const int64_t across = ceil_div(columns.output, size);
  const int64_t down = ceil_div(rows.output, size);
  return {tile / across / down, tile / across % down * size, tile % across * size};
}

Tiles::Pixels Tiles::inputs(int64_t tile, const float* images, std::span<const float> blank) const {
  const Origin origin = origin_of(tile);
  return square_at({origin.image, origin.row - rows.pad_begin, origin.column - columns.pad_begin},
                   size + 2, rows.input, columns.input, images, blank);
}

Tiles::Pixels Tiles::outputs(int64_t tile, const float* images,
                             std::span<const float> blank) const {
  return square_at(origin_of(tile), size, rows.output, columns.output, images, blank);
}

Winograd::Winograd(const simd::Kernels& simd, int64_t tile, const ops::Window& window,
                   int64_t batch, int64_t channels, int64_t filters, simd::Activation activation,
                   int threads)
    : simd_(&simd),
      tiles_(tile, window, batch),
      channels_(channels),
      filters_(filters),
      activation_(activation),
      threads_(threads),
      blank_pixel_(channels) {
  const int64_t tile_bytes = 4 * tiles_.points * (channels + simd.panel_width);
  blocks_ = std::max<int64_t>(
      tiles_.count / std::clamp(kTileBlockBytes / tile_bytes, kMinBlockTiles, kMaxBlockTiles), 1);
  if (ceil_div(filters, simd.panel_width) < threads) {
    blocks_ =
        std::max(blocks_, std::min(round_up(blocks_, threads), tiles_.count / simd.tile_rows));
  }
  const int64_t block_tiles = ceil_div(tiles_.count, blocks_);
  pixel_stride_ = odd_lines(packed_size(simd, block_tiles, channels));
  sum_stride_ = odd_lines(block_tiles * simd.panel_width);
  thread_floats_ = tiles_.points * (pixel_stride_ + sum_stride_);
}

void Winograd::run(Team& team, const GemmOperands& operands, float* scratch) const {
  const int64_t panels = ceil_div(filters_, simd_->panel_width);
  // A thread mostly goes on with the same block, whose inputs it has transformed already.
  std::vector<int64_t> held(threads_, -1);
  team.for_each(blocks_ * panels, [&](int64_t task, int member) {
    const int64_t block = task / panels;
    const int64_t filter = task % panels * simd_->panel_width;
    const int64_t first = tiles_.count * block / blocks_;
    const int64_t end = tiles_.count * (block + 1) / blocks_;
    float* inputs = scratch + member * thread_floats_;
    float* sums = inputs + tiles_.points * pixel_stride_;
    if (held[member] != block) {
      transform_inputs(operands.a, first, end, inputs);
      held[member] = block;
    }
    multiply(inputs, end - first, operands.packed_b, filter, sums);
    transform_outputs(sums, first, end, filter, operands);
  });
}

void Winograd::transform_inputs(const float* images, int64_t first, int64_t end,
                                float* inputs) const {
  for (int64_t tile = first; tile < end; ++tile, inputs += round_up(channels_, simd_->lanes)) {
    const Tiles::Pixels pixels = tiles_.inputs(tile, images, blank_pixel_);
    winograd_kernels(*simd_, tiles_.size).input(pixels.data(), channels_, inputs, pixel_stride_);
  }
}

void Winograd::multiply(const float* inputs, int64_t tiles, const float* weights, int64_t filter,
                        float* sums) const {
  constexpr int64_t kOneSegment = 0;
  simd::Panel p{};
  p.a_stride = round_up(channels_, simd_->lanes);
  p.strip_offsets = &kOneSegment;
  p.strips = 1;
  p.depth = channels_;
  p.rows = tiles;
  p.columns = round_up(std::min(simd_->panel_width, filters_ - filter), simd_->lanes);
  p.c_stride = p.columns;
  const int64_t floats = channels_ * p.columns;
  p.upcoming_bytes = 4 * floats;
  const float* b = weights + filter * tiles_.points * channels_;
  for (int64_t point = 0; point < tiles_.points; ++point, b += floats) {
    p.a = inputs + point * pixel_stride_;
    p.b = b;
    p.c = sums + point * sum_stride_;
    p.upcoming = b + floats;
    simd_->floats.multiply_panel(p);
  }
}

void Winograd::transform_outputs(const float* sums, int64_t first, int64_t end, int64_t filter,
                                 const GemmOperands& operands) const {
  simd::WinogradOutput t{};
  t.stride = sum_stride_;
  t.filters = std::min(simd_->panel_width, filters_ - filter);
  t.pixel_stride = filters_;
  t.row_stride = tiles_.columns.output * filters_;
  t.bias = operands.bias != nullptr ? operands.bias + filter : nullptr;
  t.activation = activation_;
  std::vector<float> taps;
  for (int64_t tile = first; tile < end; ++tile, sums += round_up(t.filters, simd_->lanes)) {
    const Tiles::Origin origin = tiles_.origin_of(tile);
    const int64_t at = (origin.image * tiles_.rows.output + origin.row) * t.row_stride +
                       origin.column * filters_ + filter;
    t.sums = sums;
    t.y = operands.c + at;
    t.addend = operands.addend != nullptr ? operands.addend + at : nullptr;
    t.rows = std::min(tiles_.size, tiles_.rows.output - origin.row);
    t.columns = std::min(tiles_.size, tiles_.columns.output - origin.column);
    if (winograd_kernels(*simd_, tiles_.size).output(t)) continue;
    if (taps.empty()) taps = taps_of(operands.packed_b, filter);
    convolve_directly(operands.a, tile, taps.data(), t);
  }
}

// Keeping the original weights for this rare need would take up to half as much memory again.
std::vector<float> Winograd::taps_of(const float* weights, int64_t filter) const {
  const int64_t count =
      packed_size(*simd_, channels_, std::min(simd_->panel_width, filters_ - filter));
  std::vector<float> taps(9 * count);
  winograd_kernels(*simd_, tiles_.size)
      .taps(weights + filter * tiles_.points * channels_, count, taps.data());
  return taps;
}

void Winograd::convolve_directly(const float* images, int64_t tile, const float* taps,
                                 const simd::WinogradOutput& target) const {
  const Tiles::Pixels pixels = tiles_.inputs(tile, images, blank_pixel_);
  std::vector<float> square;
  square.reserve(tiles_.points * channels_);
  for (const float* pixel : std::span(pixels).first(tiles_.points))
    square.insert(square.end(), pixel, pixel + channels_);

  const int64_t line = (tiles_.size + 2) * channels_;
  const std::array<int64_t, 3> lines = {0, line, 2 * line};
  simd::Panel p{};
  p.a_stride = channels_;
  p.strip_offsets = lines.data();
  p.strips = 3;
  p.depth = 3 * channels_;
  p.b = taps;
  p.rows = target.columns;
  p.columns = target.filters;
  p.c_stride = target.pixel_stride;
  p.bias = target.bias;
  p.activation = target.activation;
  for (int64_t row = 0; row < target.rows; ++row) {
    p.a = square.data() + row * line;
    p.c = target.y + row * target.row_stride;
    p.addend = target.addend != nullptr ? target.addend + row * target.row_stride : nullptr;
    simd_->floats.multiply_panel(p);
  }
}

}  // namespace onward::cpu
