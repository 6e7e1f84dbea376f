#include "providers/cpu/compute/convolution/winograd_tiles.h"

#include <algorithm>
#include <numeric>

namespace onward::cpu {
namespace {

/// Each block streams all the weights past, which needs this many tiles to hide.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 48;
constexpr int64_t kWinogradTasksPerThread = 3;
constexpr int64_t kTileBlockBytes = int64_t{512} << 10;

/// Returns a square of pixels from an image of this height and width, or from none.
template <class T>
Tiles::Pixels<T> square_at(const Tiles& tiles, int64_t top, int64_t left, int64_t size,
                           int64_t height, int64_t width, const T* image,
                           std::span<const T> blank) {
  Tiles::Pixels<T> pixels;
  for (int64_t i = 0, row = top; i < size; ++i, row += tiles.rows.dilation) {
    for (int64_t j = 0, column = left; j < size; ++j, column += tiles.columns.dilation) {
      const bool is_inside =
          image != nullptr && row >= 0 && row < height && column >= 0 && column < width;
      pixels[i * size + j] =
          is_inside ? image + (row * width + column) * std::ssize(blank) : blank.data();
    }
  }
  return pixels;
}

}  // namespace

// The tiles of a dilated axis interleave, a dilation of them in each span.
int64_t tiles_along(const ops::WindowAxis<int64_t>& axis, int64_t size) {
  const int64_t span = size * axis.dilation;
  return axis.output / span * axis.dilation + std::min(axis.output % span, axis.dilation);
}

Tiles::Tiles(int64_t size, const ops::Window& window, int64_t batch)
    : size(size),
      points((size + 2) * (size + 2)),
      slices(window.size() == 3 ? window[0] : ops::WindowAxis<int64_t>{1, 1, 1, 0, 0, 1, 1}),
      rows(window.end()[-2]),
      columns(window.back()),
      down(tiles_along(rows, size)),
      across(tiles_along(columns, size)),
      count(batch * slices.output * down * across) {}

Tiles::Origin Tiles::origin_of(int64_t tile) const {
  const auto start = [&](int64_t i, int64_t dilation) {
    return i * size - (dilation > 1 ? i % dilation * (size - 1) : 0);
  };
  return {tile / across / down, start(tile / across % down, rows.dilation),
          start(tile % across, columns.dilation)};
}

template <class T>
Tiles::Pixels<T> Tiles::inputs(int64_t tile, const T* images, std::span<const T> blank,
                               int64_t slice_tap) const {
  const Origin origin = origin_of(tile);
  const int64_t slice =
      origin.image % slices.output * slices.stride - slices.pad_begin + slice_tap * slices.dilation;
  const T* image = nullptr;
  if (slice >= 0 && slice < slices.input)
    image = images + (origin.image / slices.output * slices.input + slice) * rows.input *
                         columns.input * std::ssize(blank);
  return square_at(*this, origin.row - rows.pad_begin, origin.column - columns.pad_begin, size + 2,
                   rows.input, columns.input, image, blank);
}

template Tiles::Pixels<float> Tiles::inputs(int64_t, const float*, std::span<const float>,
                                            int64_t) const;
template Tiles::Pixels<uint8_t> Tiles::inputs(int64_t, const uint8_t*, std::span<const uint8_t>,
                                              int64_t) const;

Tiles::Pixels<float> Tiles::outputs(int64_t tile, const float* images,
                                    std::span<const float> blank) const {
  const Origin origin = origin_of(tile);
  return square_at(*this, origin.row, origin.column, size, rows.output, columns.output,
                   images + origin.image * rows.output * columns.output * std::ssize(blank), blank);
}

int64_t Tiles::blocks(const simd::Kernels& simd, int64_t point_bytes, int64_t tasks,
                      int threads) const {
  const int64_t fitting = kTileBlockBytes / (points * point_bytes);
  const int64_t least =
      std::max<int64_t>(count / std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles), 1);
  if (threads == 1 || (tasks >= threads && least * tasks >= kWinogradTasksPerThread * threads))
    return least;
  // Each thread that works on a block transforms its inputs again, so blocks are the better tasks.
  const int64_t wanted =
      round_up(std::max(least, ceil_div(kWinogradTasksPerThread * threads, tasks)),
               std::gcd<int64_t>(threads, 2));
  return std::max(least, std::min(wanted, count / simd.tile_rows));
}

}  // namespace onward::cpu
