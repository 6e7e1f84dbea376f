#include "providers/gpu/kernels/attention/paged_decoding.h"

#include <bit>

#include "ops/attention/paged_attention.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/attention/attention_passes.h"

namespace onward::gpu {
namespace {

static_assert(ops::kBlockSlots == kWarp, "each lane scores one slot of a block");

/// A draft of this many tokens is still decoded, whatever the number of sequences.
constexpr int64_t kMostDraftedTokens = 16;
/// Each head of a warp takes 16 registers for its sums.
constexpr int64_t kMostHeadsTogether = 4;
constexpr int64_t kWarpsInFlight = 4096;
constexpr int64_t kMostSplits = 128;

/// A warp takes one token, some heads that share their keys, and every `splits`th block. So each
/// key and value is loaded once for those heads, WIDTH of them at a time.
constexpr std::string_view kBySplits = R"(
  const idx warp = GROUP_INDEX * (GROUP / WARP) + THREAD / WARP;
  const int lane = WARP_LANE;
  const idx split = warp % splits;
  const idx first_head = warp / splits % (heads / HEADS) * HEADS;
  const idx token = warp / splits / (heads / HEADS);
  if (token >= token_count) return;
  int span = 0;
  for (int other = lane; other < span_count; other += WARP) span = spans(3 * other) <= token ? other : span;
  ACROSS_WARP(span, MAX)
  const idx end = (idx)(spans(3 * span + 2) - spans(3 * span)) + token + 1;
  const idx begin = MAX(end - window, 0);
  const idx block_count = (end - 1) / SLOTS - begin / SLOTS + 1;
  if (split == 0 && first_head == 0 && lane == 0) set_used_splits(token, MIN(block_count, splits));
  if (split >= block_count) return;

  #define EACH_HEAD UNROLL for (int h = 0; h < HEADS; ++h)
  #define EACH_NUMBER UNROLL for (int p = 0; p < WIDTH; ++p)
  const idx key_head = first_head / (heads / key_heads);
  const int own_d = MIN(lane % VALUE_LANES * WIDTH, DEPTH - WIDTH);
  float tops[HEADS];
  float totals[HEADS] = {};
  float sums[HEADS][WIDTH] = {};
  EACH_HEAD tops[h] = MINUS_INFINITY;

  for (idx block = begin / SLOTS + split; block * SLOTS < end; block += splits) {
    const idx start = ((idx)tables(span * table_width + block) * key_heads + key_head) * DEPTH * SLOTS;
    // A lane has WIDTH slots, and one in WIDTH of their numbers.
    float scores[HEADS][WIDTH] = {};
    _Pragma("unroll 4") for (int d = 0; d < DEPTH; d += WIDTH) {
      float numbers[WIDTH];
      LOAD_WIDE(k, start + (d + lane % WIDTH) * SLOTS + lane / WIDTH * WIDTH, numbers)
      EACH_HEAD {
        const float query = q((token * heads + first_head + h) * DEPTH + d + lane % WIDTH);
        EACH_NUMBER scores[h][p] = fma(query, numbers[p], scores[h][p]);
      }
    }
    // Lanes trade halves of their sums, until each has the whole score of the slot with its number.
    UNROLL for (int gap = WIDTH / 2; gap > 0; gap /= 2) {
      const bool is_upper = (lane & gap) != 0;
      EACH_HEAD UNROLL for (int p = 0; p < WIDTH / 2; ++p) {
        if (p >= gap) continue;
        const float given = is_upper ? scores[h][p] : scores[h][p + gap];
        scores[h][p] = (is_upper ? scores[h][p + gap] : scores[h][p]) + SHUFFLE_XOR(given, gap);
      }
    }
    #define IS_SEEN(slot) (block * SLOTS + (slot) >= begin && block * SLOTS + (slot) < end)
    float powers[HEADS];
    EACH_HEAD {
      const float score = IS_SEEN(lane) ? SCORE(scores[h][0], 0, 0) : MINUS_INFINITY;
      float top = LARGER(tops[h], score);
      ACROSS_WARP(top, LARGER)
      const float decay = power_of(tops[h], top);
      tops[h] = top;
      powers[h] = power_of(score, top);
      totals[h] = fma(totals[h], decay, powers[h]);
      EACH_NUMBER sums[h][p] *= decay;
    }
    // A slot that is not seen may hold anything, which a weight of 0 would not cancel.
    _Pragma("unroll 4") for (int first = 0; first < SLOTS; first += WARP / VALUE_LANES) {
      const int slot = first + lane / VALUE_LANES;
      float numbers[WIDTH];
      LOAD_WIDE(v, start + slot * DEPTH + own_d, numbers)
      EACH_NUMBER numbers[p] = IS_SEEN(slot) ? numbers[p] : 0;
      EACH_HEAD {
        const float power = SHUFFLE(powers[h], slot);
        EACH_NUMBER sums[h][p] = fma(power, numbers[p], sums[h][p]);
      }
    }
  }

  EACH_HEAD {
    const idx part = (token * heads + first_head + h) * splits + split;
    ACROSS_WARP(totals[h], PLUS)
    UNROLL for (int gap = WARP / 2; gap >= VALUE_LANES; gap /= 2) {
      EACH_NUMBER sums[h][p] += SHUFFLE_XOR(sums[h][p], gap);
    }
    if (lane * WIDTH < DEPTH) STORE_WIDE(part_sums, part * DEPTH + own_d, sums[h])
    if (lane == 0) set_part_tops(part, tops[h]), set_part_totals(part, totals[h]);
  }
)";

constexpr std::string_view kJoinSplits = R"(
  const idx head = i / DEPTH % heads;
  const idx first = i / DEPTH * splits;
  const idx end = first + used_splits(i / DEPTH / heads);
  float top = SINK;
  for (idx part = first; part < end; ++part) top = LARGER(top, part_tops(part));
  float total = power_of(SINK, top);
  float sum = 0;
  for (idx part = first; part < end; ++part) {
    const float share = power_of(part_tops(part), top);
    total = fma(share, part_totals(part), total);
    sum = fma(share, part_sums(part * DEPTH + i % DEPTH), sum);
  }
  set_y(i, sum / total);
)";

}  // namespace

bool suits_paged_decoding(const Setup& s, const Gpu& gpu) {
  const Shape q = s.shape();
  const DType cached = s.dtype(ops::kPagedKeys);
  const int64_t width = wide_count(cached);
  return gpu.abilities.has_warps && widened(cached) == DType::kFloat32 && q[2] % width == 0 &&
         q[2] <= kWarp * width &&
         q[0] <= std::max(kDecodeAttention * s.shape(ops::kPagedTables)[0], kMostDraftedTokens);
}

Launch decode_paged(Setup& s, Task task) {
  const Shape q = s.shape();
  const Shape tables = s.shape(ops::kPagedTables);
  const int64_t width = wide_count(s.dtype(ops::kPagedKeys));
  const int64_t sharing = q[1] / s.shape(ops::kPagedKeys)[1];
  int64_t together = kMostHeadsTogether;
  while (sharing % together != 0) --together;
  const int64_t rows = q[0] * q[1];
  const int64_t splits = std::max<int64_t>(
      std::min({ceil_div(kWarpsInFlight, rows / together), tables[1], kMostSplits}), 1);
  task.include(warp_helpers())
      .writes("part_sums", scratch(s, DType::kFloat32, rows * splits * q[2]))
      .writes("part_tops", scratch(s, DType::kFloat32, rows * splits))
      .writes("part_totals", scratch(s, DType::kFloat32, rows * splits))
      .writes("used_splits", scratch(s, DType::kInt32, q[0]))
      .index("splits", splits)
      .index("token_count", q[0])
      .index("span_count", tables[0])
      .define("DEPTH", q[2])
      .define("WIDTH", width)
      .define("HEADS", together)
      .define("VALUE_LANES", static_cast<int64_t>(std::bit_ceil<uint64_t>(q[2] / width)));
  return in_order(
      {Task(task).in_groups(ceil_div(rows / together * splits, kGroupSize / kWarp), kBySplits),
       task.for_each(s.out_size(), kJoinSplits)});
}

}  // namespace onward::gpu
