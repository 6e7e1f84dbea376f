#include "providers/gpu/kernels/quantized/tensor_codes.h"

#include <bit>

#include "ops/quantized/block_quantization.h"
#include "providers/gpu/device/tensor_cores.h"
#include "providers/gpu/lowering/fused_chain.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// More rows repay dequantizing the weights for a library.
constexpr int64_t kMostTensorRows = 96;
/// The right operand of a tensor core has this many columns, each of which is a row of the input.
constexpr int64_t kRowsInTile = 8;
/// Some GPUs hold no more groups than this on a multiprocessor, however small they are.
constexpr int64_t kMostGroupsTogether = 16;

/// Gives 8 codes as weights, in the pairs (0, 4), (1, 5), (2, 6) and (3, 7). A code's bits are put,
/// where they stand, into a power of two so large that they count ones. Subtracting that and the
/// zero point is exact, so each weight is rounded once, as it is when it is dequantized.
constexpr std::string_view kWeightsOf = R"(
#define TWICE(bits) ((u32)(bits) * 0x10001u)
FUNCTION void weights_of(u32 (&pairs)[4], const u32* words, u32 zero, u32 scale) {
  UNROLL for (int i = 0; i < 4; ++i) {
  #if BITS == 8
    const auto centred = [&](u32 word) {
      return FLOAT_OF_BITS(__byte_perm(word, 0x4B000000u, 0x7650 + i)) - FLOAT_OF_BITS(0x4B000000u | zero);
    };
    const u32 codes = pair_of(centred(words[0]), centred(words[1]));
  #else
    // The powers are 128 in bfloat16, and 1024 or 64 in float16, which has room for two codes.
    const int bit = IS_BFLOAT ? 0 : i % 2 * 4;
    const u32 power = IS_BFLOAT ? 0x4300 : bit == 0 ? 0x6400 : 0x5400;
    const u32 codes = fma_pairs(and_or(words[0] >> (4 * i - bit), TWICE(15 << bit), TWICE(power)),
                                TWICE(IS_BFLOAT ? 0x3F80 : 0x3C00), TWICE(0x8000 | power | zero << bit));
  #endif
    pairs[i] = fma_pairs(codes, scale, TWICE(0x8000));
  }
}

// In a gated product, a tile's second half has the same columns as its first, of the other matrix.
#define TILE_COLUMNS (GATED ? 8 : 16)
#define COLUMNS (TILE_COLUMNS * COLUMN_TILES)
#if GATED
#define OF_HALF(h, array) ((h) == 1 ? other_##array##_data : array##_data)
#else
#define OF_HALF(h, array) array##_data
#endif
#define BLOCKS ((DEPTH + BLOCK - 1) / BLOCK)
#define ROW_WORDS (BLOCKS * BLOCK * BITS / 32)
)";

/// The weights are the left operand, so a group takes tiles of 16 columns of the result, and its
/// warps share out the depth. In each trip, a lane takes a chunk of 16 bytes for both halves of
/// each tile. A tensor core may sum in any order, so the codes stay as they lie, and the input is
/// rearranged to match.
///
/// The right operand has 8 slots for rows of the input. With fewer rows, each takes SHARING slots,
/// for different chunks. As many quads then read one line of the weights, which makes their loads
/// longer, and each quad counts only the sums of the slots with its own chunks. So a tile takes
/// SHARING trips with the same input, each for other lines.
constexpr std::string_view kMultiplyCodes = R"(
  constexpr int kWarps = GROUP / WARP, kChunk = 128 / BITS, kChunks = DEPTH / kChunk;
  constexpr int kRows = 8 / SHARING;
  #define EACH_TRIP UNROLL for (int t = 0; t < TRIPS; ++t)
  #define EACH_COLUMN_TILE UNROLL for (int c = 0; c < COLUMN_TILES; ++c)
  #define EACH_ROW_TILE UNROLL for (int r = 0; r < ROW_TILES; ++r)
  #define EACH_HALF UNROLL for (int h = 0; h < 2; ++h)
  #define EACH_PIECE UNROLL for (int piece = 0; piece < kChunk / 8; ++piece)
  const idx first_column = (u32)GROUP_INDEX / ROW_GROUPS * COLUMNS;
  const idx first_row = (u32)GROUP_INDEX % ROW_GROUPS * ROW_TILES * 8;
  const idx first_line = first_column + QUAD / SHARING;
  float sums[SHARING][COLUMN_TILES][ROW_TILES][4] = {};

  constexpr int kStep = kWarps * TRIPS * 4, kUnrolled = SHARING == 2 ? 2 : 1;
  _Pragma("unroll kUnrolled") for (u32 done = 0; done < kChunks; done += kStep) {
    const u32 first = done + THREAD / WARP * TRIPS * 4;
    if (kChunks % kStep != 0 && first >= kChunks) break;
    #define CHUNKS_ON(t) (4 * ((t) - (t) % SHARING))
    #define CHUNK(t) (first + WARP_LANE % (4 * SHARING) + CHUNKS_ON(t))
    #define BLOCK_OF(t) (CHUNK(t) / (BLOCK / kChunk))
    #define IS_REAL(t) (kChunks % (TRIPS * 4) == 0 || CHUNK(t) < kChunks)
    u32 words[TRIPS][COLUMN_TILES][2][4] = {};
    u32 scale[TRIPS][COLUMN_TILES][2] = {};
    u32 zero[TRIPS][COLUMN_TILES][2] = {};
    EACH_TRIP EACH_COLUMN_TILE EACH_HALF {
      // Each address is written as a constant past another, which saves its registers.
      const int lines_on = TILE_COLUMNS * c + (GATED ? 0 : 8 * h) + t % SHARING * kRows;
      if (!IS_REAL(t) || (COLUMN_COUNT % COLUMNS != 0 && first_line + lines_on >= COLUMN_COUNT)) continue;
      const u32* own_codes = OF_HALF(h, codes) + (first_line * ROW_WORDS + 4 * CHUNK(0));
      load_once(words[t][c][h], own_codes + (lines_on * ROW_WORDS + 4 * CHUNKS_ON(t)));
      const u16* own_scales = OF_HALF(h, scales) + (first_line * BLOCKS + BLOCK_OF(t));
      scale[t][c][h] = own_scales[lines_on * BLOCKS];
    #if HAS_zeros
      constexpr int kPitch = (BLOCKS * BITS + 7) / 8;
      const u8* own_zeros = OF_HALF(h, zeros) + (first_line * kPitch + BLOCK_OF(t) * BITS / 8);
      zero[t][c][h] = own_zeros[lines_on * kPitch];
    #endif
    }
    Pack<u32, 4> numbers[TRIPS / SHARING][ROW_TILES][kChunk / 8] = {};
    UNROLL for (int t = 0; t < TRIPS; t += SHARING) EACH_ROW_TILE {
      const idx row = first_row + 8 * r + QUAD / SHARING;
      const u32* from = (const u32*)(x_data + row * DEPTH + CHUNK(t) * kChunk);
      EACH_PIECE if (IS_REAL(t) && row < m) numbers[t / SHARING][r][piece] = load_pack<4>(from + 4 * piece);
    }
    KEEP_LOADS_ABOVE;

    EACH_PIECE EACH_TRIP EACH_COLUMN_TILE {
      u32 pairs[2][4];
      EACH_HALF {
        const u32 point = HAS_zeros ? zero[t][c][h] >> BLOCK_OF(t) * BITS % 8 & ((1 << BITS) - 1) : 1 << (BITS - 1);
        weights_of(pairs[h], words[t][c][h] + piece * BITS / 4, point, TWICE(scale[t][c][h]));
      }
      UNROLL for (int i = 0; i < 2; ++i) EACH_ROW_TILE {
        const u32 left[4] = {pairs[0][2 * i], pairs[1][2 * i], pairs[0][2 * i + 1], pairs[1][2 * i + 1]};
        const u32* eight = numbers[t / SHARING][r][piece].at;
        multiply_add(sums[t % SHARING][c][r], left, __byte_perm(eight[i], eight[i + 2], 0x5410),
                     __byte_perm(eight[i], eight[i + 2], 0x7632));
      }
    }
  }

  LOCAL float shares[kWarps][ROW_TILES * 8][COLUMN_TILES * 16 + 4];
  UNROLL for (int t = 0; t < SHARING; ++t) EACH_COLUMN_TILE EACH_ROW_TILE UNROLL for (int p = 0; p < 4; ++p) {
    const int slot = 2 * QUAD_LANE + p % 2;
    if (slot % SHARING == QUAD % SHARING)
      shares[THREAD / WARP][8 * r + slot][16 * c + p / 2 * 8 + t * kRows + QUAD / SHARING] = sums[t][c][r][p];
  }
  BARRIER;
  _Pragma("unroll 1") for (u32 i = THREAD; i < MIN(ROW_TILES * kRows, m - first_row) * COLUMNS; i += GROUP) {
    const idx column = first_column + i % COLUMNS;
    if (column >= COLUMN_COUNT) continue;
    const u32 place = i % COLUMNS / TILE_COLUMNS * 16 + i % TILE_COLUMNS;
    float totals[2] = {};
    UNROLL for (int h = 0; h <= GATED; ++h) UNROLL for (int j = 0; j < kWarps * SHARING; ++j)
      totals[h] += shares[j / SHARING][i / COLUMNS * SHARING + j % SHARING][place + 8 * h];
    const float v0 = decode_y(encode_y(totals[0])), v1 = decode_y(encode_y(totals[1]));
    float result;
    FINISH
    set_y((first_row + i / COLUMNS) * COLUMN_COUNT + column, result);
  }
)";

/// A CodeTiling has the sizes that kMultiplyCodes takes. They were chosen on an H100.
struct CodeTiling {
  explicit CodeTiling(int64_t rows) {
    if (rows <= 2) {
      sharing = trips = 4;
    } else if (rows <= 4) {
      sharing = 2;
      warps_together = 32;
    } else if (rows <= kRowsInTile) {
      warps_together = 24;
    } else {
      // Reading the input now costs more than reading the weights, so more columns share it.
      row_tiles = rows > 2 * kRowsInTile ? 4 : 2;
      column_tiles = 2;
      trips = 1;
    }
  }

  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
  int64_t trips = 2;
  int64_t sharing = 1;
  /// This many warps are to share a multiprocessor.
  int64_t warps_together = 16;
};

}  // namespace

std::optional<Command> multiply_codes_on_tensor_cores(const Setup& s, const Gpu& gpu) {
  const int64_t n = s.node.integer("N");
  const int64_t k = s.node.integer("K");
  const int64_t m = s.size() / k;
  const int64_t bits = s.node.integer("bits");
  const int64_t block = s.node.integer("block_size");
  const int64_t chunk = 8 * kWideBytes / bits;
  const bool has_zeros = s.has(ops::kNBitsZeros);
  if (!gpu.abilities.has_tensor_cores || size_of(s.dtype()) != 2 || m > kMostTensorRows ||
      bits < 4 || block % chunk != 0 || k % chunk != 0 ||
      (has_zeros && is_float(s.dtype(ops::kNBitsZeros))))
    return std::nullopt;

  const bool is_gated = s.node.is(kGatedProduct);
  Task task = with_tensor_cores(gpu.task("tensor_codes"), s.dtype());
  const auto add_matrix = [&](const std::string& prefix, size_t first) {
    task.reads(prefix + "codes", input(s, first).as(DType::kUInt32))
        .reads(prefix + "scales", input(s, first + 1))
        .reads_if_given(prefix + "zeros", s, first + 2);
  };
  add_matrix("", ops::kNBitsCodes);
  if (is_gated) {
    add_matrix("other_", kOtherCodes);
    task.include(fused_chain_helpers()).define("FINISH", s.node.string("statements"));
  } else {
    task.reads_if_given("bias", s, ops::kNBitsBias)
        .define("FINISH",
                s.has(ops::kNBitsBias) ? "result = totals[0] + bias(column);" : "result = v0;");
  }

  const CodeTiling t(m);
  const int64_t row_groups = ceil_div(m, t.row_tiles * kRowsInTile);
  const int64_t columns = t.column_tiles * kFragment / (is_gated ? 2 : 1);
  const int64_t warps = std::min<int64_t>(
      std::bit_floor<uint64_t>(ceil_div(k / chunk, 4 * t.trips)), kGroupSize / kWarp);
  return task.reads("x", input(s))
      .writes("y", output(s))
      .index("m", m)
      .define("COLUMN_COUNT", n)
      .define("DEPTH", k)
      .define("BITS", bits)
      .define("BLOCK", block)
      .define("GATED", is_gated ? 1 : 0)
      .define("ROW_GROUPS", row_groups)
      .define("ROW_TILES", t.row_tiles)
      .define("COLUMN_TILES", t.column_tiles)
      .define("TRIPS", t.trips)
      .define("SHARING", t.sharing)
      .include(kWeightsOf)
      .occupies({warps * kWarp, 0, std::min(t.warps_together / warps, kMostGroupsTogether)})
      .in_groups(ceil_div(n, columns) * row_groups, kMultiplyCodes);
}

}  // namespace onward::gpu
