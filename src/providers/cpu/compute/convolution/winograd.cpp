#include "providers/cpu/compute/convolution/winograd.h"

#include <algorithm>

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/products.h"

namespace onward::cpu {
namespace {

/// Channels times filters. Larger layers would take too much memory.
constexpr int64_t kMaxWeightsForFour = 128 << 10;
constexpr int64_t kMaxWeightsForTwo = 1 << 20;
/// Passing a float from one core to another costs as much as reading this many weights.
constexpr int64_t kPassingCost = 3;

}  // namespace

// The weights grow by 4 or by 16/9, and are read from memory in every run. That pays only if there
// are enough tiles to use them on: on 14x14 maps the large tile is no faster than the small one.
int64_t best_winograd_tile(const ops::Window& window, int64_t channels, int64_t filters,
                           Words direct) {
  if (window.size() < 2 || window.size() > 3 || channels < 16 || filters < 16) return 0;
  ops::Window plane(window.end() - 2, window.end());
  for (auto& axis : plane) {
    if (axis.kernel != 3 || axis.stride != 1 || axis.dilation > (axis.output < 0 ? 4 : 16))
      return 0;
    axis.output = axis.output < 0 ? 256 : std::min<int64_t>(axis.output, 256);
  }
  const auto tiles = [&](int64_t size) {
    return tiles_along(plane[0], size) * tiles_along(plane[1], size);
  };
  const bool has_slices = window.size() == 3;
  const int64_t slices = !has_slices            ? 1
                         : window[0].output < 0 ? 16
                                                : std::min<int64_t>(window[0].output, 64);
  const int64_t weights = channels * filters * (has_slices ? window[0].kernel : 1);
  // A tile that hangs over the image's edge wastes part of its points.
  if (weights <= kMaxWeightsForFour && slices * tiles(4) >= 25 && 36 * tiles(4) < 16 * tiles(2))
    return 4;
  // The small tile saves about as much as bfloat16 does.
  const bool saves = 16 * tiles(2) < 7 * plane[0].output * plane[1].output;
  return direct == Words::kFloat32 && weights <= kMaxWeightsForTwo && slices * tiles(2) >= 12 &&
                 saves
             ? 2
             : 0;
}

int64_t best_tile_for_changing_weights(const simd::Kernels& simd, const ops::Window& window,
                                       int64_t batch, int64_t channels, int64_t filters,
                                       Words direct) {
  // Laying out a weight takes as long as multiplying this many rows by it. Memory bounds that, so
  // wider vectors do not shorten it.
  const int64_t layout_rows = 3 * std::max<int64_t>(simd.lanes, 8);
  const auto suits = [](const auto& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (window.size() != 2 || !std::ranges::all_of(window, suits) || channels < 16 || filters < 16 ||
      channels * filters > kMaxWeightsForTwo) {
    return 0;
  }
  int64_t best = 0;
  // bfloat16 halves the arithmetic, but its operands must be rounded first.
  const int64_t pixels = batch * window[0].output * window[1].output;
  int64_t least = 9 * ((direct == Words::kFloat32 ? pixels : pixels * 5 / 8) + layout_rows);
  for (const int64_t size : {2, 4}) {
    const Tiles tiles(size, window, batch);
    // Transforming a tile's point takes as long as multiplying it by 32 filters.
    const int64_t transforms = tiles.count * 32 * (channels + filters) / (channels * filters);
    const int64_t cost = tiles.points * (tiles.count + transforms + layout_rows);
    if (cost < least) best = size, least = cost;
  }
  return best;
}

Winograd::Winograd(const simd::Kernels& simd, int64_t tile, const ops::Window& window,
                   int64_t batch, int64_t groups, int64_t channels, int64_t filters,
                   simd::Activation activation, int threads)
    : simd_(&simd),
      tiles_(tile, window, batch),
      groups_(groups),
      channels_(channels),
      filters_(filters),
      depth_(tiles_.slices.kernel * channels),
      // Each slice is transformed in whole vectors, and the next one overwrites its padding.
      tile_stride_(round_up(depth_ - channels + round_up(channels, simd.lanes), simd.lanes)),
      activation_(activation),
      threads_(threads),
      blank_pixel_(groups * channels) {
  blocks_ = tiles_.blocks(simd, 4 * (depth_ + simd.panel_width),
                          groups * ceil_div(filters, simd.panel_width), threads);
  is_by_points_ = prefers_points();
  if (is_by_points_) blocks_ = 1;
  const int64_t block_tiles = ceil_div(tiles_.count, blocks_);
  pixel_stride_ = odd_lines(block_tiles * tile_stride_);
  sum_stride_ = odd_lines(block_tiles * simd.panel_width);
}

// Both counts are of the floats that come from beyond a core's own cache, for each point. In
// `run_by_points` the transformed inputs and the sums are written by one core and read by another.
bool Winograd::prefers_points() const {
  const int64_t weights = depth_ * filters_;
  const int64_t passed = tiles_.count * (depth_ + filters_);
  return groups_ == 1 &&
         std::min<int64_t>(blocks_, threads_) * weights > weights + kPassingCost * passed;
}

size_t Winograd::scratch_bytes() const {
  const int64_t panels = ceil_div(filters_, simd_->panel_width);
  return sizeof(float) * tiles_.points *
         (is_by_points_ ? pixel_stride_ + panels * sum_stride_
                        : threads_ * (pixel_stride_ + sum_stride_));
}

void Winograd::run(Team& team, const GemmOperands& operands, float* scratch) const {
  if (is_by_points_) return run_by_points(team, operands, scratch);
  run_by_blocks(team, operands, scratch);
}

void Winograd::run_by_points(Team& team, const GemmOperands& operands, float* scratch) const {
  const int64_t width = simd_->panel_width;
  const int64_t panels = ceil_div(filters_, width);
  const auto sums_of = [&](int64_t panel) {
    return scratch + tiles_.points * (pixel_stride_ + panel * sum_stride_);
  };
  team.for_each(tiles_.count, [&](int64_t tile, int) {
    transform_inputs(operands.a, tile, tile + 1, scratch + tile * tile_stride_);
  });
  team.for_each(tiles_.points * panels, [&](int64_t task, int) {
    const int64_t point = task / panels;
    multiply(scratch, tiles_.count, operands.packed_b, task % panels * width, point, point + 1,
             sums_of(task % panels));
  });
  team.for_each(tiles_.count, [&](int64_t tile, int) {
    for (int64_t filter = 0; filter < filters_; filter += width) {
      const int64_t columns = round_up(std::min(width, filters_ - filter), simd_->lanes);
      transform_outputs(sums_of(filter / width) + tile * columns, tile, tile + 1, filter, operands);
    }
  });
}

void Winograd::run_by_blocks(Team& team, const GemmOperands& operands, float* scratch) const {
  const int64_t panels = ceil_div(filters_, simd_->panel_width);
  // A thread mostly goes on with the same block, whose inputs it has transformed already.
  std::vector<int64_t> held(threads_, -1);
  team.for_each(blocks_ * groups_ * panels, [&](int64_t task, int member) {
    const int64_t block = task / panels / groups_;
    const int64_t group = task / panels % groups_;
    const int64_t filter = task % panels * simd_->panel_width;
    const int64_t first = tiles_.count * block / blocks_;
    const int64_t end = tiles_.count * (block + 1) / blocks_;
    const auto own = [&](auto* all) { return all != nullptr ? all + group * filters_ : all; };
    const GemmOperands part = {
        operands.a + group * channels_,
        operands.packed_b + group * packed_size(*simd_, tiles_.points * depth_, filters_),
        own(operands.c), own(operands.bias), own(operands.addend)};
    float* inputs = scratch + member * tiles_.points * (pixel_stride_ + sum_stride_);
    float* sums = inputs + tiles_.points * pixel_stride_;
    if (std::exchange(held[member], task / panels) != task / panels)
      transform_inputs(part.a, first, end, inputs);
    multiply(inputs, end - first, part.packed_b, filter, 0, tiles_.points, sums);
    transform_outputs(sums, first, end, filter, part);
  });
}

void Winograd::transform_inputs(const float* images, int64_t first, int64_t end,
                                float* inputs) const {
  for (int64_t tile = first; tile < end; ++tile, inputs += tile_stride_) {
    for (int64_t slice = 0; slice < tiles_.slices.kernel; ++slice) {
      const auto pixels = tiles_.inputs<float>(tile, images, blank_pixel_, slice);
      winograd_kernels(*simd_, tiles_.size)
          .input(pixels.data(), channels_, inputs + slice * channels_, pixel_stride_);
    }
  }
}

void Winograd::multiply(const float* inputs, int64_t tiles, const float* weights, int64_t filter,
                        int64_t first_point, int64_t end_point, float* sums) const {
  constexpr int64_t kOneSegment = 0;
  simd::Panel p{};
  p.a_stride = tile_stride_;
  p.strip_offsets = &kOneSegment;
  p.strips = 1;
  p.depth = depth_;
  p.rows = tiles;
  p.columns = round_up(std::min(simd_->panel_width, filters_ - filter), simd_->lanes);
  p.c_stride = p.columns;
  const int64_t floats = depth_ * p.columns;
  p.upcoming_bytes = 4 * floats;
  const float* b = weights + filter * tiles_.points * depth_ + first_point * floats;
  for (int64_t point = first_point; point < end_point; ++point, b += floats) {
    p.a = inputs + point * pixel_stride_;
    p.b = b;
    p.c = sums + point * sum_stride_;
    p.upcoming = b + floats;
    if (is_by_points_) {
      // The next task is most often the same point of the next panel.
      const bool is_last = filter + simd_->panel_width >= filters_;
      p.upcoming = is_last ? weights + (point + 1) * depth_ * simd_->panel_width
                           : b + tiles_.points * floats;
    }
    simd_->floats.multiply_panel(p);
  }
}

void Winograd::transform_outputs(const float* sums, int64_t first, int64_t end, int64_t filter,
                                 const GemmOperands& operands) const {
  simd::WinogradOutput t{};
  t.stride = sum_stride_;
  t.filters = std::min(simd_->panel_width, filters_ - filter);
  const int64_t pixel = groups_ * filters_;
  t.pixel_stride = tiles_.columns.dilation * pixel;
  t.row_stride = tiles_.rows.dilation * tiles_.columns.output * pixel;
  const auto reach = [&](const ops::WindowAxis<int64_t>& axis, int64_t start) {
    const bool is_whole = start + (tiles_.size - 1) * axis.dilation < axis.output;
    return is_whole ? tiles_.size : ceil_div(axis.output - start, axis.dilation);
  };
  t.bias = operands.bias != nullptr ? operands.bias + filter : nullptr;
  t.activation = activation_;
  std::vector<float> taps;
  for (int64_t tile = first; tile < end; ++tile, sums += round_up(t.filters, simd_->lanes)) {
    const Tiles::Origin origin = tiles_.origin_of(tile);
    const int64_t at =
        ((origin.image * tiles_.rows.output + origin.row) * tiles_.columns.output + origin.column) *
            pixel +
        filter;
    t.sums = sums;
    t.y = operands.c + at;
    t.addend = operands.addend != nullptr ? operands.addend + at : nullptr;
    t.rows = reach(tiles_.rows, origin.row);
    t.columns = reach(tiles_.columns, origin.column);
    if (winograd_kernels(*simd_, tiles_.size).output(t)) continue;
    if (taps.empty()) taps = taps_of(operands.packed_b, filter);
    convolve_directly(operands.a, tile, taps.data(), t);
  }
}

// Keeping the original weights for this rare need would take up to half as much memory again.
std::vector<float> Winograd::taps_of(const float* weights, int64_t filter) const {
  const int64_t count =
      packed_size(*simd_, depth_, std::min(simd_->panel_width, filters_ - filter));
  std::vector<float> taps(9 * count);
  winograd_kernels(*simd_, tiles_.size)
      .taps(weights + filter * tiles_.points * depth_, count, taps.data());
  return taps;
}

void Winograd::convolve_directly(const float* images, int64_t tile, const float* taps,
                                 const simd::WinogradOutput& target) const {
  std::vector<float> square(tiles_.points * depth_);
  for (int64_t slice = 0; slice < tiles_.slices.kernel; ++slice) {
    const auto pixels = tiles_.inputs<float>(tile, images, blank_pixel_, slice);
    for (int64_t i = 0; i < tiles_.points; ++i)
      std::copy_n(pixels[i], channels_, &square[i * depth_ + slice * channels_]);
  }

  const int64_t line = (tiles_.size + 2) * depth_;
  const std::array<int64_t, 3> lines = {0, line, 2 * line};
  simd::Panel p{};
  p.a_stride = depth_;
  p.strip_offsets = lines.data();
  p.strips = 3;
  p.depth = 3 * depth_;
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
