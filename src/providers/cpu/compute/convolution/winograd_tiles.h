#pragma once

#include <array>
#include <span>

#include "ops/geometry.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// Counts the tiles of `size` outputs along an axis.
int64_t tiles_along(const ops::WindowAxis<int64_t>& axis, int64_t size);

/// Tiles cuts a batch of results into tiles. The window's last two axes have three taps and no
/// strides. If they are dilated, so are the tiles. A third axis before them makes each slice of the
/// result an image, which reads several slices of the input.
class Tiles {
 public:
  static constexpr int64_t kMaxPoints = 36;
  template <class T>
  using Pixels = std::array<const T*, kMaxPoints>;

  /// An Origin locates a tile's first output.
  struct Origin {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  Tiles(int64_t size, const ops::Window& window, int64_t batch);

  Origin origin_of(int64_t tile) const;
  /// These return the pixels that a tile reads, and those that it writes. `blank` stands in outside
  /// the images, and is as long as a pixel.
  template <class T>
  Pixels<T> inputs(int64_t tile, const T* images, std::span<const T> blank,
                   int64_t slice_tap = 0) const;
  Pixels<float> outputs(int64_t tile, const float* images, std::span<const float> blank) const;
  /// Returns how many blocks to work in, so that a block's transformed tiles stay in the L2 cache.
  /// Each block makes `tasks` tasks.
  int64_t blocks(const simd::Kernels& simd, int64_t point_bytes, int64_t tasks, int threads) const;

  int64_t size;
  int64_t points;
  ops::WindowAxis<int64_t> slices;
  ops::WindowAxis<int64_t> rows;
  ops::WindowAxis<int64_t> columns;
  /// These count the tiles down an image, across it, and in all.
  int64_t down;
  int64_t across;
  int64_t count;
};

}  // namespace onward::cpu
