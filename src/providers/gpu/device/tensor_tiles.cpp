#include "providers/gpu/device/tensor_tiles.h"

namespace onward::gpu {
namespace {

/// FETCH and DELIVER take an expression for an element's offset in the array, and a condition for
/// it to be real. Both may use `row` and `column`, which count within the tile. The offset may be
/// computed for an element that is not real. With `is_wide`, each 8 columns must lie together and
/// be aligned, and be real or not as one.
constexpr std::string_view kTiles = R"(
// A tile is strips of up to 64 columns, in which the pieces of 16 bytes are swizzled: their order
// changes every 128 bytes, which puts a column's in different banks. Hopper's products know this layout.
template <int ROWS, int COLUMNS>
struct alignas(1024) Tile {
  static constexpr int kRows = ROWS, kColumns = COLUMNS, kStrip = COLUMNS > 32 ? 64 : COLUMNS;
  u16 strips[(COLUMNS + kStrip - 1) / kStrip][ROWS][kStrip];

  __device__ u16& at(u32 row, u32 column) {
    return strips[column / kStrip][row][(column ^ row / (64 / kStrip) * 8) % kStrip];
  }
};

// Runs a statement for each `piece` of a tile, which is `width` numbers. Where a thread's pieces are
// 8 rows apart, their distances are constants, which saves a register for each.
#define ACROSS_TILE(tile, width, UNROLLING, ...) {                                               \
    typedef decltype(tile) Of;                                                                   \
    constexpr u32 kPieces = Of::kColumns / width, kAll = Of::kRows * kPieces;                    \
    constexpr bool kIsRegular = GROUP % (8 * kPieces) == 0;                                      \
    UNROLLING for (u32 done = 0; done < kAll; done += GROUP) {                                   \
      const u32 own = THREAD + (kIsRegular ? 0 : done);                                          \
      const int down = kIsRegular ? done / kPieces : 0;                                          \
      const int row = (int)(own / kPieces) + down, column = own % kPieces * width;               \
      if (kAll % GROUP != 0 && row >= Of::kRows) break;                                          \
      u16* const piece = &tile.at(own / kPieces, column) + down * Of::kStrip;                    \
      __VA_ARGS__;                                                                               \
    }                                                                                            \
  }
#define FETCH(tile, x, is_wide, offset, is_real)                                                 \
  if (is_wide) ACROSS_TILE(tile, 8, UNROLL, start_copy(piece, x##_data + (offset), is_real ? 16 : 0)) \
  else ACROSS_TILE(tile, 1, _Pragma("unroll 8"), *piece = to_narrow(is_real ? x(offset) : 0.0f))
#define DELIVER(tile, y, is_wide, offset, is_real)                                               \
  if (is_wide) ACROSS_TILE(tile, 8, UNROLL, if (is_real) store_pack((u32*)(y##_data + (offset)), load_pack<4>((u32*)piece))) \
  else ACROSS_TILE(tile, 1, _Pragma("unroll 8"), if (is_real) y##_data[offset] = *piece)

FUNCTION void await_tiles() {
  finish_copies();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  BARRIER;
}

#define WARP_ROW (THREAD / WARP * 16)
// The shuffle shows the compiler that it is the same throughout a warp.
#define TEAM_ROW SHUFFLE(THREAD / (2 * TEAM_ROWS) * TEAM_ROWS, 0)

template <int PARTS, class To>
FUNCTION void store_sums(To& tile, const float (&sums)[PARTS][4]) {
  UNROLL for (int i = 0; i < 2 * PARTS; ++i) {
    ((u32*)(&tile.at(WARP_ROW + QUAD, i / 2 * 8) + i % 2 * 8 * To::kStrip))[QUAD_LANE] =
        pair_of(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
  }
}

// Rounds two fragments of sums into one of a left operand.
FUNCTION void as_left(u32 (&left)[4], const float (*sums)[4]) {
  UNROLL for (int i = 0; i < 4; ++i) left[i] = pair_of(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
}
)";

/// Before Hopper, each warp loads all of the right operand into fragments.
constexpr std::string_view kWarpProducts = R"(
#define TEAM_ROWS 16

template <bool IS_TRANSPOSED, int WIDTH, class Right>
FUNCTION void add_products(float (&sums)[WIDTH][4], const u32 (&left)[4], Right& tile, int k) {
  UNROLL for (int n = 0; n < WIDTH; n += 2) {
    u32 right[4];
    load_squares<!IS_TRANSPOSED>(
        right, IS_TRANSPOSED ? &tile.at(8 * n + WARP_LANE % 8 + WARP_LANE / 16 * 8, k + WARP_LANE / 8 % 2 * 8)
                             : &tile.at(k + WARP_LANE % 16, 8 * n + WARP_LANE / 16 * 8));
    multiply_add(sums[n], left, right[0], right[1]);
    multiply_add(sums[n + 1], left, right[2], right[3]);
  }
}

template <bool IS_TRANSPOSED, int WIDTH, class Left, class Right>
FUNCTION void multiply_tiles(float (&sums)[WIDTH][4], Left& left, Right& right) {
  UNROLL for (int k = 0; k < Left::kColumns; k += 16) {
    u32 rows[4];
    load_squares<false>(rows, &left.at(WARP_ROW + WARP_LANE % 16, k + WARP_LANE / 16 * 8));
    add_products<IS_TRANSPOSED>(sums, rows, right, k);
  }
}

template <int WIDTH, int PARTS, class Right>
FUNCTION void multiply_sums(float (&sums)[WIDTH][4], const float (&left)[PARTS][4], Right& right) {
  UNROLL for (int k = 0; k < PARTS / 2; ++k) {
    u32 rows[4];
    as_left(rows, left + 2 * k);
    add_products<false>(sums, rows, right, 16 * k);
  }
}
)";

/// On Hopper four warps multiply as one, and the tensor cores read the tiles themselves. They take
/// a *descriptor*, which holds an address, the distances to the next strip and to the next 8 rows,
/// all in units of 16 bytes, and the kind of swizzle.
constexpr std::string_view kTeamProducts = R"(
#define TEAM_ROWS 64

// Describes the part of an operand from `k` on along the depth, and from `first` on across it.
template <bool HAS_DEPTH_ACROSS, class Of>
FUNCTION u64 descriptor(Of& tile, int k, int first) {
  const u32 row = HAS_DEPTH_ACROSS ? first : k, column = HAS_DEPTH_ACROSS ? k : first;
  const u32 start = (u32)__cvta_generic_to_shared(&tile) % (1 << 18) / 16;
  constexpr u32 kRow = Of::kStrip / 8, kStrip = Of::kRows * kRow;
  constexpr u64 kSwizzle = kRow == 8 ? 1 : kRow == 4 ? 2 : 3;
  return kSwizzle << 62 | (u64)(8 * kRow) << 32 |
         (start + column / Of::kStrip * kStrip + row * kRow + column % Of::kStrip / 8 + (kStrip << 16));
}

template <bool IS_TRANSPOSED, int WIDTH, int DONE = 0, class Left, class Right>
FUNCTION void start_products(float (&sums)[WIDTH][4], const Left& left, Right& tile, int k) {
  constexpr int kParts = WIDTH - DONE >= 16 ? 16 : WIDTH - DONE >= 8 ? 8 : WIDTH - DONE >= 4 ? 4 : 2;
  Team<kParts>::template multiply<!IS_TRANSPOSED>(sums + DONE, left, descriptor<IS_TRANSPOSED>(tile, k, 8 * DONE));
  if constexpr (DONE + kParts < WIDTH) start_products<IS_TRANSPOSED, WIDTH, DONE + kParts>(sums, left, tile, k);
}

// The empty statements keep the compiler from moving a use of the sums in among the products.
#define AS_ONE_BATCH(sums, ...)                                                                     \
  UNROLL for (int i = 0; i < 4 * WIDTH; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]) :: "memory"); \
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");                                           \
  __VA_ARGS__;                                                                                      \
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");   \
  UNROLL for (int i = 0; i < 4 * WIDTH; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]) :: "memory")

template <bool IS_TRANSPOSED, int WIDTH, class Left, class Right>
FUNCTION void multiply_tiles(float (&sums)[WIDTH][4], Left& left, Right& right) {
  const int first_row = TEAM_ROW;
  AS_ONE_BATCH(sums, UNROLL for (int k = 0; k < Left::kColumns; k += 16)
      start_products<IS_TRANSPOSED>(sums, descriptor<true>(left, k, first_row), right, k));
}

template <int WIDTH, int PARTS, class Right>
FUNCTION void multiply_sums(float (&sums)[WIDTH][4], const float (&left)[PARTS][4], Right& right) {
  u32 rows[PARTS / 2][4];
  UNROLL for (int k = 0; k < PARTS / 2; ++k) as_left(rows[k], left + 2 * k);
  UNROLL for (int i = 0; i < 2 * PARTS; ++i) asm volatile("" : "+r"(rows[i / 4][i % 4]) :: "memory");
  AS_ONE_BATCH(sums, UNROLL for (int k = 0; k < PARTS / 2; ++k) start_products<false>(sums, rows[k], right, 16 * k));
}
)";

/// Writes Team<parts>, whose `multiply` starts a product into that many fragments of sums. Its left
/// operand is a descriptor or a fragment. PTX names each register, so each width has its own text.
std::string team_instructions(int parts) {
  Strings places;
  Strings sums;
  for (int i = 0; i < 4 * parts; ++i) {
    places.push_back(text("%{}", i));
    sums.push_back(text(R"("+f"(sums[{}][{}]))", i / 4, i % 4));
  }
  const auto function = [&](const char* left, const std::string& rest, const char* inputs) {
    return text(R"(
  template <int RIGHT_HAS_DEPTH_DOWN>
  FUNCTION void multiply(float (*sums)[4], {}, u64 right) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{}k16.f32." NARROW "." NARROW " {{{}}}, {};"
                 : {} : "l"(right), "n"(RIGHT_HAS_DEPTH_DOWN), {});
  }})",
                left, 8 * parts, join(places), rest, join(sums), inputs);
  };
  const int n = 4 * parts;
  return text(
      "template <> struct Team<{}> {{{}{}\n}};\n", parts,
      function("u64 left", text("%{}, %{}, 1, 1, 1, 0, %{}", n + 2, n, n + 1), R"("l"(left))"),
      function(
          "const u32 (&left)[4]",
          text("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1, %{}", n + 2, n + 3, n + 4, n + 5, n, n + 1),
          R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"));
}

}  // namespace

Task with_tiles(Task task, DType dtype) {
  static const std::string products = [] {
    std::string teams = "template <int PARTS> struct Team;\n";
    for (const int parts : {2, 4, 8, 16}) teams += team_instructions(parts);
    return text("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{}{}#else\n{}#endif\n", teams, kTeamProducts,
                kWarpProducts);
  }();
  return with_tensor_cores(std::move(task), dtype).include(kTiles).include(products);
}

}  // namespace onward::gpu
