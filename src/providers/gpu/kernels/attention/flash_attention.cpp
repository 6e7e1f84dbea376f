#include "providers/gpu/kernels/attention/flash_attention.h"

#include "providers/gpu/device/tensor_tiles.h"

namespace onward::gpu {
namespace {

/// A group has a tile of QUERIES queries and one of KEYS keys at a time. Each warp takes 16 rows of
/// their scores, and each lane has parts of two rows.
constexpr std::string_view kFlashHelpers = R"(
#define OWN_ROW(r) (WARP_ROW + QUAD + 8 * (r))
#define EACH_ROW UNROLL for (int r = 0; r < 2; ++r)
// Goes through a lane's sums. SUM(x) is the one in its row r, and in this `column`.
#define EACH_SUM(sums)                                                     \
  UNROLL for (int n = 0; n < LENGTH(sums); ++n) UNROLL for (int p = 0; p < 4; ++p) \
    if (const int r = p / 2, column = 8 * n + 2 * QUAD_LANE + p % 2; true)
#define SUM(sums) sums[n][p]
#define ACROSS_QUAD(x, COMBINE) x = COMBINE(x, SHUFFLE_XOR(x, 1)), x = COMBINE(x, SHUFFLE_XOR(x, 2))

#define LOCATE_TILE(length, first)                                          \
  const idx first = (tile_count - 1 - GROUP_INDEX % tile_count) * length;   \
  const idx head = GROUP_INDEX / tile_count % heads;                        \
  const idx entry = GROUP_INDEX / tile_count / heads;                       \
  PREPARE_ENTRY                                                             \
  static_assert(sizeof(Tiles) <= SHARED_BYTES);                             \
  Tiles& tiles = *(Tiles*)shared_memory()
// Fetches or delivers the rows of x from `first` on, whose real ones end at `end`.
#define MOVE_ROWS(MOVE, tile, x, X, first, end, width) \
  MOVE(tile, x, X##_IS_WIDE, X##_AT(first + row, column), first + row < end && column < width)

#if HAS_bias
#define BIAS_TILE Tile<QUERIES, KEYS> bias;
#define FETCH_BIAS(tiles, first_query, first_key)                                       \
  FETCH(tiles.bias, bias, BIAS_IS_WIDE, BIAS_AT(first_query + row, first_key + column), \
        first_query + row < queries && first_key + column < keys)
#define BIAS_OF(tiles, row, column) from_narrow(tiles.bias.at(row, column))
#define OWN_BIAS(tiles) from_narrow((&tiles.bias.at(OWN_ROW(0), 8 * n))[8 * r * MIN(KEYS, 64) + 2 * QUAD_LANE + p % 2])
#else
#define BIAS_TILE
#define FETCH_BIAS(tiles, first_query, first_key)
#define BIAS_OF(tiles, row, column) -0.0f
#define OWN_BIAS(tiles) -0.0f
#endif

FUNCTION float fast_exp(float x) { return fast_exp2(x * 1.44269504f); }
// While all scores so far are masked, there is nothing to take from them.
FUNCTION float base_of(float top) { return top == MINUS_INFINITY ? 0 : top; }

// Takes one step of a running softmax. Each row's earlier powers are to be scaled by its decay.
template <int N>
FUNCTION void to_powers(float (&scores)[N][4], float (&tops)[2], float (&totals)[2], float (&decays)[2]) {
  EACH_ROW decays[r] = tops[r];
  EACH_SUM(scores) tops[r] = fmax(tops[r], SUM(scores));
  EACH_ROW {
    ACROSS_QUAD(tops[r], fmax);
    decays[r] = fast_exp(decays[r] - base_of(tops[r]));
    totals[r] *= decays[r];
  }
  EACH_SUM(scores) totals[r] += SUM(scores) = fast_exp(SUM(scores) - base_of(tops[r]));
}
)";

/// The next keys and values arrive while the last are used. The last queries go first, since under
/// a causal mask they take longest.
constexpr std::string_view kFlashForward = R"(
  struct Stage {
    Tile<K_IS_TRANSPOSED ? DEPTH : KEYS, K_IS_TRANSPOSED ? KEYS : DEPTH> k;
    Tile<KEYS, VALUE_DEPTH> v;
    BIAS_TILE
  };
  struct Tiles {
    union {
      Tile<QUERIES, DEPTH> q;
      Tile<QUERIES, VALUE_DEPTH> y;
    };
    Stage stages[2];
  };
  LOCATE_TILE(QUERIES, first_query);
  if (first_query >= OWN_QUERIES) return;
  const idx begin = FIRST_KEY(first_query);
  const idx end = END_KEY(MIN(first_query + QUERIES, OWN_QUERIES) - 1);
  const auto fetch = [&](Stage& stage, idx first_key) {
    if (first_key >= end) return;
  #if K_IS_TRANSPOSED
    FETCH(stage.k, k, K_IS_WIDE, K_AT(first_key + column, row), first_key + column < end && row < depth)
  #else
    MOVE_ROWS(FETCH, stage.k, k, K, first_key, end, depth)
  #endif
    // A slot of a cache that no query sees may hold anything, which a weight of 0 would not cancel.
    FETCH(stage.v, v, V_IS_WIDE, V_AT(first_key + row, column),
          first_key + row >= begin && first_key + row < end && column < value_depth)
    FETCH_BIAS(stage, first_query, first_key)
  };
  MOVE_ROWS(FETCH, tiles.q, q, Q, first_query, OWN_QUERIES, depth)
  fetch(tiles.stages[0], begin / 8 * 8);

  const idx team_first = first_query + TEAM_ROW;
  const idx team_end = team_first < OWN_QUERIES ? END_KEY(MIN(team_first + TEAM_ROWS, OWN_QUERIES) - 1) : 0;
  // Each of the lane's rows sees the keys from its first to its end. A spare row is like the last.
  idx own_queries[2], firsts[2], ends[2];
  EACH_ROW {
    own_queries[r] = MIN(first_query + OWN_ROW(r), OWN_QUERIES - 1);
    firsts[r] = FIRST_KEY(own_queries[r]);
    ends[r] = END_KEY(own_queries[r]);
  }
  float sums[VALUE_DEPTH / 8][4] = {};
  float tops[2] = {SINK, SINK};
  float totals[2] = {};
  int turn = 0;
  for (idx first_key = begin / 8 * 8; first_key < end; first_key += KEYS) {
    await_tiles();
    Stage& stage = tiles.stages[turn];
    fetch(tiles.stages[turn ^= 1], first_key + KEYS);
    if (first_key >= team_end) continue;
    float scores[KEYS / 8][4] = {};
    multiply_tiles<!K_IS_TRANSPOSED>(scores, tiles.q, stage.k);
    EACH_SUM(scores)
      SUM(scores) = SCORE(SUM(scores), own_queries[r], MIN(first_key + column, keys - 1), OWN_BIAS(stage));
    if (firsts[1] > first_key || ends[0] < first_key + KEYS) {
      EACH_SUM(scores) {
        const int place = 8 * n + p % 2;
        const idx origin = first_key + 2 * QUAD_LANE;
        if (place < firsts[r] - origin || place >= ends[r] - origin) SUM(scores) = MINUS_INFINITY;
      }
    }
    float decays[2];
    to_powers(scores, tops, totals, decays);
    EACH_SUM(sums) SUM(sums) *= decays[r];
    EACH_SUM(scores) SUM(scores) = WEIGHT(SUM(scores), own_queries[r], first_key + column);
    multiply_sums(sums, scores, stage.v);
  }

  float factors[2];
  EACH_ROW {
    ACROSS_QUAD(totals[r], PLUS);
    totals[r] += power_of(SINK, tops[r]);
    factors[r] = 1 / totals[r];
  }
  EACH_SUM(sums) SUM(sums) = GIVES_ZEROS(totals[r]) ? 0 : SUM(sums) * factors[r];
  await_tiles();
  store_sums(tiles.y, sums);
  BARRIER;
  MOVE_ROWS(DELIVER, tiles.y, y, Y, first_query, OWN_QUERIES, value_depth)
)";

/// Both kernels of the gradient have these. A weight's *share* is what the softmax gives it, before
/// any dropout, and its *slope* is first its gradient and then its score's.
constexpr std::string_view kFlashGradientHelpers = R"(
struct Tiles {
  Tile<QUERIES, DEPTH> q;
  Tile<QUERIES, VALUE_DEPTH> dy;
  Tile<KEYS, DEPTH> k;
  Tile<KEYS, VALUE_DEPTH> v;
  BIAS_TILE
  float statistics[3][QUERIES];
};
#define STATISTIC(query, which) ((((entry * heads + head) * 3 + (which)) * queries) + (query))
#define SHARE_OF(score, base, factor) ((factor) == 0 ? 0 : fast_exp((score) - (base)) * (factor))
)";

/// A step keeps nothing of the softmax. So a first pass over the keys finds three statistics for
/// each query: the base of its powers, the factor that makes them shares, and its expected slope.
constexpr std::string_view kFlashQueryGradient = R"(
  LOCATE_TILE(QUERIES, first_query);
  MOVE_ROWS(FETCH, tiles.q, q, Q, first_query, queries, depth)
  MOVE_ROWS(FETCH, tiles.dy, y, Y, first_query, queries, value_depth)
  const auto compute = [&](idx first_key, float (&scores)[KEYS / 8][4], float (&slopes)[KEYS / 8][4]) {
    BARRIER;
    MOVE_ROWS(FETCH, tiles.k, k, K, first_key, keys, depth)
    MOVE_ROWS(FETCH, tiles.v, v, V, first_key, keys, value_depth)
    FETCH_BIAS(tiles, first_query, first_key)
    await_tiles();
    multiply_tiles<true>(scores, tiles.q, tiles.k);
    multiply_tiles<true>(slopes, tiles.dy, tiles.v);
    EACH_SUM(scores) {
      SUM(scores) = first_key + column < keys ? fma(SUM(scores), scale, OWN_BIAS(tiles)) : MINUS_INFINITY;
      SUM(slopes) = WEIGHT(SUM(slopes), first_query + OWN_ROW(r), first_key + column);
    }
  };

  float tops[2] = {MINUS_INFINITY, MINUS_INFINITY};
  float totals[2] = {};
  float expected[2] = {};
  for (idx first_key = 0; first_key < keys; first_key += KEYS) {
    float scores[KEYS / 8][4] = {};
    float slopes[KEYS / 8][4] = {};
    float decays[2];
    compute(first_key, scores, slopes);
    to_powers(scores, tops, totals, decays);
    EACH_ROW expected[r] *= decays[r];
    EACH_SUM(scores) expected[r] = fma(SUM(scores), SUM(slopes), expected[r]);
  }
  float factors[2];
  EACH_ROW {
    ACROSS_QUAD(totals[r], PLUS);
    ACROSS_QUAD(expected[r], PLUS);
    factors[r] = GIVES_ZEROS(totals[r]) ? 0 : 1 / totals[r];
    expected[r] = GIVES_ZEROS(totals[r]) ? 0 : expected[r] * factors[r];
    const idx query = first_query + OWN_ROW(r);
    if (query < queries && QUAD_LANE < 3)
      set_statistics(STATISTIC(query, QUAD_LANE), QUAD_LANE == 0 ? base_of(tops[r]) : QUAD_LANE == 1 ? factors[r] : expected[r]);
  }

  float sums[DEPTH / 8][4] = {};
  for (idx first_key = 0; first_key < keys; first_key += KEYS) {
    float scores[KEYS / 8][4] = {};
    float slopes[KEYS / 8][4] = {};
    compute(first_key, scores, slopes);
    EACH_SUM(slopes) SUM(slopes) = SHARE_OF(SUM(scores), base_of(tops[r]), factors[r]) * (SUM(slopes) - expected[r]);
    multiply_sums(sums, slopes, tiles.k);
  }
  EACH_SUM(sums) SUM(sums) *= scale;
  await_tiles();
  store_sums(tiles.q, sums);
  BARRIER;
  MOVE_ROWS(DELIVER, tiles.q, dq, DQ, first_query, queries, depth)
)";

/// Here the scores are transposed, so a warp's rows are keys. Each group owns the sums that it adds
/// to, so the results repeat.
constexpr std::string_view kFlashKeyGradient = R"(
  LOCATE_TILE(KEYS, first_key);
  MOVE_ROWS(FETCH, tiles.k, k, K, first_key, keys, depth)
  MOVE_ROWS(FETCH, tiles.v, v, V, first_key, keys, value_depth)
  float key_sums[DEPTH / 8][4] = {};
  float value_sums[VALUE_DEPTH / 8][4] = {};
  for (idx first_query = 0; first_query < queries; first_query += QUERIES) {
    BARRIER;
    MOVE_ROWS(FETCH, tiles.q, q, Q, first_query, queries, depth)
    MOVE_ROWS(FETCH, tiles.dy, y, Y, first_query, queries, value_depth)
    FETCH_BIAS(tiles, first_query, first_key)
    for (int i = THREAD; i < 3 * QUERIES; i += GROUP) {
      const idx query = first_query + i % QUERIES;
      tiles.statistics[i / QUERIES][i % QUERIES] = query < queries ? statistics(STATISTIC(query, i / QUERIES)) : 0;
    }
    await_tiles();
    float weights[QUERIES / 8][4] = {};
    float slopes[QUERIES / 8][4] = {};
    multiply_tiles<true>(weights, tiles.k, tiles.q);
    multiply_tiles<true>(slopes, tiles.v, tiles.dy);
    EACH_SUM(weights) {
      const float share = SHARE_OF(fma(SUM(weights), scale, BIAS_OF(tiles, column, OWN_ROW(r))),
                                   tiles.statistics[0][column], tiles.statistics[1][column]);
      SUM(weights) = WEIGHT(share, first_query + column, first_key + OWN_ROW(r));
      SUM(slopes) = fma(SUM(weights), SUM(slopes), -share * tiles.statistics[2][column]);
    }
    multiply_sums(value_sums, weights, tiles.dy);
    multiply_sums(key_sums, slopes, tiles.q);
  }
  EACH_SUM(key_sums) SUM(key_sums) *= scale;
  await_tiles();
  store_sums(tiles.k, key_sums);
  store_sums(tiles.v, value_sums);
  BARRIER;
  MOVE_ROWS(DELIVER, tiles.k, dk, DK, first_key, keys, depth)
  MOVE_ROWS(DELIVER, tiles.v, dv, DV, first_key, keys, value_depth)
)";

/// A multiprocessor has this many.
constexpr int64_t kRegisters = 1 << 16;

/// A Tiling says how a kernel cuts up the work. Its heads are padded to whole fragments.
struct Tiling {
  explicit Tiling(const AttentionSizes& sizes)
      : sizes(sizes),
        depth(round_up(std::max<int64_t>(sizes.depth, 1), kFragment)),
        value_depth(round_up(std::max<int64_t>(sizes.value_depth, 1), kFragment)) {}

  int64_t widest() const { return std::max(depth, value_depth); }

  /// Each group takes `rows` of the `length` queries or keys of a head. `bytes` are those of its
  /// tiles, and a thread needs about this many `registers`.
  Command launch(Task task, int64_t rows, int64_t length, int64_t bytes, int64_t registers,
                 std::string_view body) const {
    const int64_t count = ceil_div(length, rows);
    const int64_t threads = rows / kFragment * kWarp;
    return task.define("QUERIES", queries)
        .define("KEYS", keys)
        .define("K_IS_TRANSPOSED", sizes.has_transposed_keys ? 1 : 0)
        .define("DEPTH", depth)
        .define("VALUE_DEPTH", value_depth)
        .index("tile_count", count)
        .occupies({threads, bytes, kRegisters / (registers * threads)})
        .in_groups(sizes.batch * sizes.heads * count, body);
  }

  int64_t bias_bytes() const { return sizes.has_bias ? tile_bytes(queries, keys) : 0; }

  int64_t forward_bytes() const {
    const int64_t of_keys =
        sizes.has_transposed_keys ? tile_bytes(depth, keys) : tile_bytes(keys, depth);
    return tile_bytes(queries, widest()) +
           2 * (of_keys + tile_bytes(keys, value_depth) + bias_bytes());
  }

  int64_t gradient_bytes() const {
    const int64_t rows = queries + keys;
    return tile_bytes(rows, depth) + tile_bytes(rows, value_depth) + bias_bytes() +
           round_up(3 * queries * int64_t{sizeof(float)}, kTileAlignment);
  }

  AttentionSizes sizes;
  int64_t depth;
  int64_t value_depth;
  int64_t queries = 64;
  int64_t keys = 64;
};

}  // namespace

Command flash_attention(Task task, DType dtype, const AttentionSizes& sizes) {
  Tiling t(sizes);
  while (t.forward_bytes() > kMostSharedMemory) t.keys /= 2;
  const int64_t registers = t.value_depth <= 64 ? 128 : t.value_depth <= 128 ? 168 : 256;
  return t.launch(with_tiles(std::move(task), dtype).include(kFlashHelpers), t.queries,
                  sizes.queries, t.forward_bytes(), registers, kFlashForward);
}

Launch flash_attention_gradient(Setup& s, Task task, const AttentionSizes& sizes) {
  const int64_t rows = sizes.batch * sizes.heads * sizes.queries;
  task = with_tiles(std::move(task), s.dtype())
             .writes("statistics", scratch(s, DType::kFloat32, 3 * rows))
             .include(kFlashHelpers);
  const auto launch = [&](const Tiling& t, int64_t own, int64_t length, std::string_view body) {
    return t.launch(task, own, length, t.gradient_bytes(), t.widest() > 64 ? 256 : 128,
                    text("{}{}", kFlashGradientHelpers, body));
  };
  // Each kernel holds two sets of scores, so it goes through the other side in halves.
  Tiling by_queries(sizes);
  Tiling by_keys(sizes);
  by_keys.queries = by_queries.keys = 32;
  return in_order({launch(by_queries, by_queries.queries, sizes.queries, kFlashQueryGradient),
                   launch(by_keys, by_keys.keys, sizes.keys, kFlashKeyGradient)});
}

}  // namespace onward::gpu
