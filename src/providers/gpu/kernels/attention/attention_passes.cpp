#include "providers/gpu/kernels/attention/attention_passes.h"

#include "providers/gpu/kernels/attention/flash_attention.h"

namespace onward::gpu {
namespace {

/// A block has this many keys, and in `attend_by_tiles` this many queries too. The kernels' sources
/// spell the number out.
constexpr int64_t kBlock = 64;

constexpr std::string_view kSoftmax = R"(
// While all scores so far are masked, there is nothing to scale.
FUNCTION float power_of(float score, float top) { return top == MINUS_INFINITY ? 0 : exp(score - top); }
#define SEES(query, key) ((key) >= FIRST_KEY(query) && (key) < END_KEY(query))
#define GIVES_ZEROS(total) (keys == 0 || (ZEROES_NAN && !((total) > 0)))
)";

constexpr std::string_view kElements = R"(
#define Q(query, d) ((query) < OWN_QUERIES ? q(Q_AT(query, d)) : 0)
#define K(at, d) k(K_AT(at, d))
#define V(at, d) v(V_AT(at, d))
#if HAS_bias
#define BIASED_SCORE(sum, query, at) SCORE(sum, query, at, bias(BIAS_AT(query, at)))
#else
#define BIASED_SCORE(sum, query, at) SCORE(sum, query, at, -0.0f)
#endif
#define STORE(query, d, sum, total) \
  if ((query) < OWN_QUERIES) set_y(Y_AT(query, d), GIVES_ZEROS(total) ? 0 : (sum) / (total))
)";

/// A group takes 64 queries and up to 128 columns of the values, and goes through the keys with a
/// running softmax. Each of its 16 by 16 threads has 4 of the queries.
Launch attend_by_tiles(Task task, const AttentionSizes& sizes) {
  const int64_t columns = sizes.value_depth <= 64 ? 64 : 128;
  const int64_t down = ceil_div(sizes.queries, kBlock);
  const int64_t across = ceil_div(sizes.value_depth, columns);
  return task.define("COLUMNS", columns)
      .define("OWN_COLUMNS", columns / 16)
      .index("down", down)
      .index("across", across)
      .in_groups(sizes.batch * sizes.heads * down * across, R"(
        LOCAL float staged[2 * 16 * 65];
        LOCAL float tile[64][65];
        LOCAL float tops[64];
        LOCAL float decays[64];
        #define OWN_QUERY(p) (THREAD / 16 + (p) * 16)
        #define OWN_KEY(p) (THREAD % 16 + (p) * 16)
        const idx first_column = GROUP_INDEX % across * COLUMNS;
        const idx first_query = GROUP_INDEX / across % down * 64;
        const idx head = GROUP_INDEX / across / down % heads;
        const idx entry = GROUP_INDEX / across / down / heads;
        PREPARE_ENTRY
        const idx end_key = END_KEY(MIN(first_query + 63, queries - 1));
        float sums[4 * OWN_COLUMNS] = {0};
        float totals[4] = {0};
        if (THREAD < 64) tops[THREAD] = SINK;

        for (idx first_key = FIRST_KEY(first_query); first_key < end_key; first_key += 64) {
          float scores[16] = {0};
          for (idx first_d = 0; first_d < depth; first_d += 16) {
            BARRIER;
            for (int slot = THREAD; slot < 16 * 64; slot += GROUP) {
              const idx d = first_d + slot % 16;
              const idx query = first_query + slot / 16;
              const idx at = first_key + slot / 16;
              staged[slot % 16 * 65 + slot / 16] = d < depth ? Q(query, d) : 0;
              staged[(16 + slot % 16) * 65 + slot / 16] = d < depth && at < end_key ? K(at, d) : 0;
            }
            BARRIER;
            for (int d = 0; d < 16; ++d) {
              #pragma unroll
              for (int p = 0; p < 16; ++p)
                scores[p] = fma(staged[d * 65 + OWN_QUERY(p / 4)], staged[(16 + d) * 65 + OWN_KEY(p % 4)], scores[p]);
            }
          }
          BARRIER;
          #pragma unroll
          for (int p = 0; p < 16; ++p) {
            const idx query = first_query + OWN_QUERY(p / 4);
            const idx at = first_key + OWN_KEY(p % 4);
            scores[p] = query < queries && SEES(query, at) ? BIASED_SCORE(scores[p], query, at) : MINUS_INFINITY;
            tile[OWN_QUERY(p / 4)][OWN_KEY(p % 4)] = scores[p];
          }
          BARRIER;
          if (THREAD < 64) {
            float top = tops[THREAD];
            for (int j = 0; j < 64; ++j) top = LARGER(top, tile[THREAD][j]);
            decays[THREAD] = power_of(tops[THREAD], top);
            tops[THREAD] = top;
          }
          BARRIER;
          #pragma unroll
          for (int p = 0; p < 4 * OWN_COLUMNS; ++p) sums[p] *= decays[OWN_QUERY(p / OWN_COLUMNS)];
          #pragma unroll
          for (int p = 0; p < 16; ++p) {
            const float power = power_of(scores[p], tops[OWN_QUERY(p / 4)]);
            if (p % 4 == 0) totals[p / 4] *= decays[OWN_QUERY(p / 4)];
            totals[p / 4] += power;
            tile[OWN_QUERY(p / 4)][OWN_KEY(p % 4)] =
                WEIGHT(power, first_query + OWN_QUERY(p / 4), first_key + OWN_KEY(p % 4));
          }
          for (int first_j = 0; first_j < 64; first_j += 16) {
            BARRIER;
            for (int slot = THREAD; slot < 16 * COLUMNS; slot += GROUP) {
              const idx at = first_key + first_j + slot / COLUMNS;
              const idx d = first_column + slot % COLUMNS;
              staged[slot] = at < end_key && d < value_depth ? V(at, d) : 0;
            }
            BARRIER;
            for (int j = 0; j < 16; ++j) {
              #pragma unroll
              for (int p = 0; p < 4 * OWN_COLUMNS; ++p) {
                sums[p] = fma(tile[OWN_QUERY(p / OWN_COLUMNS)][first_j + j],
                              staged[j * COLUMNS + OWN_KEY(p % OWN_COLUMNS)], sums[p]);
              }
            }
          }
        }

        BARRIER;
        #pragma unroll
        for (int p = 0; p < 4; ++p) tile[OWN_QUERY(p)][THREAD % 16] = totals[p];
        BARRIER;
        #pragma unroll
        for (int p = 0; p < 4; ++p) {
          totals[p] = power_of(SINK, tops[OWN_QUERY(p)]);
          for (int j = 0; j < 16; ++j) totals[p] += tile[OWN_QUERY(p)][j];
        }
        #pragma unroll
        for (int p = 0; p < 4 * OWN_COLUMNS; ++p) {
          const idx query = first_query + OWN_QUERY(p / OWN_COLUMNS);
          const idx d = first_column + OWN_KEY(p % OWN_COLUMNS);
          if (d < value_depth) STORE(query, d, sums[p], totals[p / OWN_COLUMNS]);
        }
      )");
}

/// A few queries would leave the device idle, so each 64 keys get a group of their own, with four
/// threads for each. It stores its largest score, its total and its sums, which a second kernel
/// joins.
Launch attend_by_blocks(Setup& s, Task task, const AttentionSizes& sizes) {
  const int64_t rows = sizes.batch * sizes.heads * sizes.queries;
  const int64_t blocks = ceil_div(sizes.keys, kBlock);
  task.writes("parts", scratch(s, DType::kFloat32, rows * blocks * (sizes.value_depth + 2)))
      .index("blocks", blocks)
      .define("PART(block)", "((row * blocks + (block)) * (value_depth + 2))")
      .define("LOCATE_ROW", R"(
        const idx query = row % queries;
        const idx head = row / queries % heads;
        const idx entry = row / queries / heads;
        PREPARE_ENTRY
      )");
  const Command each = Task(task).in_groups(rows * blocks, R"(
    LOCAL float pieces[GROUP];
    LOCAL float scores[64];
    LOCAL float powers[64];
    const idx row = GROUP_INDEX / blocks;
    LOCATE_ROW
    const idx first_key = GROUP_INDEX % blocks * 64;
    const idx part = PART(GROUP_INDEX % blocks);
    const idx begin = MAX(FIRST_KEY(query), first_key);
    const idx end = MIN(END_KEY(query), first_key + 64);
    float piece = 0;
    if (SEES(query, first_key + THREAD / 4)) {
      for (idx d = THREAD % 4; d < depth; d += 4) piece = fma(Q(query, d), K(first_key + THREAD / 4, d), piece);
    }
    pieces[THREAD] = piece;
    BARRIER;
    if (THREAD < 64) {
      const float sum = (pieces[4 * THREAD] + pieces[4 * THREAD + 1]) + (pieces[4 * THREAD + 2] + pieces[4 * THREAD + 3]);
      scores[THREAD] = SEES(query, first_key + THREAD) ? BIASED_SCORE(sum, query, first_key + THREAD) : MINUS_INFINITY;
    }
    BARRIER;
    if (THREAD < 64) {
      float top = MINUS_INFINITY;
      for (idx at = begin; at < end; ++at) top = LARGER(top, scores[at - first_key]);
      powers[THREAD] = power_of(scores[THREAD], top);
      if (THREAD == 0) set_parts(part + value_depth, top);
    }
    BARRIER;
    for (idx d = THREAD; d <= value_depth && begin < end; d += GROUP) {
      float sum = 0;
      for (idx at = begin; at < end; ++at) {
        const float power = powers[at - first_key];
        sum = d < value_depth ? fma((float)WEIGHT(power, query, at), V(at, d), sum) : sum + power;
      }
      set_parts(part + (d < value_depth ? d : d + 1), sum);
    }
  )");
  return in_order({each, task.for_each(rows * sizes.value_depth, R"(
    const idx row = i / value_depth;
    LOCATE_ROW
    const idx begin = FIRST_KEY(query) / 64;
    const idx end = (END_KEY(query) + 63) / 64;
    float top = SINK;
    for (idx block = begin; block < end; ++block) top = LARGER(top, parts(PART(block) + value_depth));
    float total = power_of(SINK, top);
    float sum = 0;
    for (idx block = begin; block < end; ++block) {
      const float share = power_of(parts(PART(block) + value_depth), top);
      total += share * parts(PART(block) + value_depth + 1);
      sum += share * parts(PART(block) + i % value_depth);
    }
    STORE(query, i % value_depth, sum, total);
  )")});
}

}  // namespace

Task with_softmax(Task task, const AttentionSizes& sizes) {
  return task.include(kSoftmax)
      .define("HAS_bias", sizes.has_bias ? 1 : 0)
      .index("heads", sizes.heads)
      .index("queries", sizes.queries)
      .index("keys", sizes.keys)
      .index("depth", sizes.depth)
      .index("value_depth", sizes.value_depth);
}

Launch attend(Setup& s, const Gpu& gpu, Task task, const AttentionSizes& sizes) {
  task = with_softmax(std::move(task), sizes);
  if (sizes.queries <= kDecodeAttention) return attend_by_blocks(s, task.include(kElements), sizes);
  if (gpu.abilities.has_tensor_cores && size_of(s.dtype()) == 2 &&
      std::max(sizes.depth, sizes.value_depth) <= kMostFlashDepth)
    return flash_attention(std::move(task), s.dtype(), sizes);
  return attend_by_tiles(task.include(kElements), sizes);
}

}  // namespace onward::gpu
