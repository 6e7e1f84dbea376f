// Products of matrices in shared memory, on tensor cores. Each warp has 16 rows of the sums, as
// fragments, from WARP_ROW on. A *team* of warps has TEAM_ROWS from TEAM_ROW on, and all its
// threads must call each product. A group must be a multiple of four warps.
//
// | | |
// |---|---|
// | `Tile<ROWS, COLUMNS>` | A matrix in shared memory, with `at(row, column)` |
// | `FETCH`, `DELIVER` | Start to copy a tile from an array; copy one to an array |
// | `await_tiles()` | A barrier, after which all that was fetched is there |
// | `multiply_tiles<TRANSPOSES_RIGHT>(sums, left, right)` | Adds the product of two tiles |
// | `multiply_sums(sums, left, right)` | Adds the product of other sums, rounded, with a tile |
// | `store_sums(tile, sums)` | Rounds sums into a tile |
#pragma once

#include "providers/gpu/device/tensor_cores.h"

namespace onward::gpu {

/// A Tile starts at a multiple of this many bytes.
constexpr int64_t kTileAlignment = 1024;

/// Returns the size of a Tile.
inline int64_t tile_bytes(int64_t rows, int64_t columns) {
  return round_up(2 * rows * (columns > 32 ? round_up(columns, 64) : columns), kTileAlignment);
}

/// Gives the task these and those of tensor_cores.h.
Task with_tiles(Task task, DType dtype);

}  // namespace onward::gpu
