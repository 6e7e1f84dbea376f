#include "providers/gpu/kernels/linear/weight_rows.h"

#include <bit>

#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/reduction/rows.h"

namespace onward::gpu {
namespace {

/// Up to this many rows of the input share the work of taking the codes apart.
constexpr int64_t kMostRowsTogether = 4;
/// This many threads keep enough loads in flight for the fastest memory.
constexpr int64_t kThreadsInFlight = 1 << 16;

/// The lanes share some columns of the result. In each trip, a lane takes a chunk of each column's
/// weights: 16 bytes of codes, or 8 floats. The depth is a constant, so one address serves for all
/// the columns. The last lanes step back, so that they too have as many.
///
/// A code becomes a float in two instructions. Its bits are put, where they stand, into a power of
/// two so large that they count ones. That power and the zero point are then subtracted, which is
/// exact.
constexpr std::string_view kFewRowsBody = R"(
  const idx own_column = row / row_groups * COLUMNS;
  const idx first_column = MIN(own_column, n - COLUMNS);
  const idx first_row = row % row_groups * ROWS;
  const idx line = EXPERT * n + first_column;
  idx origins[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) origins[r] = MIN(first_row + r, m - 1) / sharing * DEPTH;
  float sums[ROWS][COLUMNS] = {};

  _Pragma("unroll 1") EACH(j) {
#ifdef BITS
    #define POWER(bit) ((150u - (bit)) << 23)
    constexpr idx blocks = (DEPTH + BLOCK - 1) / BLOCK;
    const idx block = (u32)j / (BLOCK / CHUNK);
    Pack<u32, 4> words[COLUMNS];
    float zero[COLUMNS];
    float scale[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
      words[c] = load_pack<4>(weights_data + 4 * ((line + c) * blocks * (BLOCK / CHUNK) + j));
      zero[c] = FLOAT_OF_BITS(POWER(0) | ZERO(line + c, block));
      scale[c] = scales((line + c) * blocks + block);
    }
#endif
    float parts[ROWS][COLUMNS];
    UNROLL for (int first = 0; first < CHUNK; first += 8) {
      float numbers[ROWS][8];
      UNROLL for (int r = 0; r < ROWS; ++r) LOAD_WIDE(x, origins[r] + j * CHUNK + first, numbers[r])
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        float factors[8];
#ifdef BITS
        UNROLL for (int p = 0; p < 8; ++p) {
          const int bit = (first + p) * BITS % 16;
          const u32 half_word = words[c].at[(first + p) * BITS / 32] >> ((first + p) * BITS & 16);
          factors[p] = FLOAT_OF_BITS(and_or(half_word, ((1u << BITS) - 1) << bit, POWER(bit))) -
                       (zero[c] + (FLOAT_OF_BITS(POWER(bit)) - FLOAT_OF_BITS(POWER(0))));
        }
#else
        LOAD_WIDE(weights, (line + c) * DEPTH + j * CHUNK, factors)
#endif
        UNROLL for (int r = 0; r < ROWS; ++r) {
          UNROLL for (int p = 0; p < 8; ++p)
            parts[r][c] = first + p == 0 ? numbers[r][p] * factors[p] : fma(numbers[r][p], factors[p], parts[r][c]);
        }
      }
    }
    UNROLL for (int p = 0; p < ROWS * COLUMNS; ++p) {
      float& sum = sums[p / COLUMNS][p % COLUMNS];
#ifdef BITS
      sum = fma(parts[p / COLUMNS][p % COLUMNS], scale[p % COLUMNS], sum);
#else
      sum += parts[p / COLUMNS][p % COLUMNS];
#endif
    }
  }

  UNROLL for (int p = 0; p < ROWS * COLUMNS; ++p) {
    const idx column = first_column + p % COLUMNS;
    SHARE(sums[p / COLUMNS][p % COLUMNS], PLUS);
    if (is_leader && first_row + p / COLUMNS < m && column >= own_column)
      set_y((first_row + p / COLUMNS) * n + column, sums[p / COLUMNS][p % COLUMNS] + BIAS(column));
  }
)";

}  // namespace

Task blocked(Task task, const Setup& s, size_t scales, int64_t blocks) {
  const size_t zeros = scales + 1;
  const char* zero = !s.has(zeros)              ? "(1 << (BITS - 1))"
                     : is_float(s.dtype(zeros)) ? "zeros((row) * blocks + (block))"
                                                : "CODE(zeros((row) * ((blocks * BITS + 7) / 8) + "
                                                  "(block) * BITS / 8), (block) % (8 / BITS))";
  return task.reads("scales", input(s, scales))
      .reads_if_given("zeros", s, zeros)
      .index("blocks", blocks)
      .define("BITS", s.node.integer("bits"))
      .define("BLOCK", s.node.integer("block_size"))
      .define("CODE(word, i)", "(int)((word) >> (i) * BITS & ((1 << BITS) - 1))")
      .define("ZERO(row, block)", zero);
}

std::optional<Command> multiply_few_rows(Setup& s, const Gpu& gpu, const FewRows& p) {
  const int64_t bits = s.node.integer("bits");
  const int64_t block = s.node.integer("block_size");
  const int64_t chunk = bits > 0 ? 8 * kWideBytes / bits : 8;
  const size_t zeros = p.weights + 2;
  if (!gpu.abilities.has_warps || !up_to_float32(s.node) || p.k % chunk != 0) return std::nullopt;
  if (bits > 0 && (bits < 4 || block % chunk != 0 || (s.has(zeros) && is_float(s.dtype(zeros)))))
    return std::nullopt;

  const int64_t rows =
      p.choices ? 1 : std::min<int64_t>(std::bit_ceil<uint64_t>(p.m), kMostRowsTogether);
  // More columns share each load of the input, and take more registers.
  const int64_t columns = std::min<int64_t>(rows == 1 && bits > 0 ? 8 : 4, p.n);
  const int64_t row_groups = ceil_div(p.m, rows);
  Rows work = {ceil_div(p.n, columns) * row_groups, p.k / chunk, true, kWarp};
  while (work.given_lanes < kGroupSize && work.count * work.given_lanes < kThreadsInFlight &&
         2 * work.given_lanes <= work.length)
    work.given_lanes *= 2;

  Task task = gpu.task("few_rows");
  Array weights = input(s, p.weights);
  if (bits > 0) {
    task = blocked(task, s, p.weights + 1, ceil_div(p.k, block));
    weights = weights.as(DType::kUInt32);
  }
  if (p.bias) task.reads("bias", input(s, *p.bias));
  if (p.choices) task.reads("choices", input(s, *p.choices));
  task.include(warp_helpers())
      .reads("x", input(s))
      .reads("weights", weights)
      .writes("y", p.y)
      .index("m", p.m)
      .index("n", p.n)
      .index("sharing", p.m / (s.size() / p.k))
      .index("row_groups", row_groups)
      .define("DEPTH", p.k)
      .define("ROWS", rows)
      .define("COLUMNS", columns)
      .define("CHUNK", chunk)
      .define("BIAS(column)", p.bias ? "bias(column)" : "0")
      .define("EXPERT", p.choices ? "(idx)choices(first_row)" : "0");
  return for_rows(task, work, DType::kFloat32, kFewRowsBody);
}

}  // namespace onward::gpu
