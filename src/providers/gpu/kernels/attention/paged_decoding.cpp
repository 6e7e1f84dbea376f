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
constexpr int64_t kDecodingThreads = 128;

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
  typedef Pack<u32, 4> Stored;
  #define NUMBER(x, pack) (WIDTH == 4 ? FLOAT_OF_BITS(pack.at[p % 4]) : decode_##x((u16)(pack.at[p / 2] >> p % 2 * 16)))
  const idx key_head = first_head / (heads / key_heads);
  const int own_d = MIN(lane % VALUE_LANES * WIDTH, DEPTH - WIDTH);
  float tops[HEADS];
  float totals[HEADS] = {};
  float sums[HEADS][WIDTH] = {};
  EACH_HEAD tops[h] = MINUS_INFINITY;

  for (idx block = begin / SLOTS + split; block * SLOTS < end; block += splits) {
    const idx start = ((idx)tables(span * table_width + block) * key_heads + key_head) * DEPTH * SLOTS;
    if (lane == 0) prefetch(v_data + start, DEPTH * SLOTS);
    // A lane has WIDTH slots, and one in WIDTH of their numbers.
    float scores[HEADS][WIDTH] = {};
    _Pragma("unroll 1") for (int first = 0; first < DEPTH; first += LOADS * WIDTH) {
      #define EACH_LOAD UNROLL for (int j = 0; j < LOADS; ++j) \
          if (const int d = first + j * WIDTH + lane % WIDTH; DEPTH % (LOADS * WIDTH) == 0 || first + j * WIDTH < DEPTH)
      Stored packs[LOADS];
      float from_q[LOADS][HEADS];
      EACH_LOAD {
        packs[j] = load_pack<4>((const u32*)(k_data + start + d * SLOTS + lane / WIDTH * WIDTH));
        EACH_HEAD from_q[j][h] = q((token * heads + first_head + h) * DEPTH + d);
      }
      KEEP_LOADS_ABOVE;
      EACH_LOAD EACH_HEAD EACH_NUMBER scores[h][p] = fma(from_q[j][h], NUMBER(k, packs[j]), scores[h][p]);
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
      const float score = IS_SEEN(lane) ? SCORE(scores[h][0], 0, 0, -0.0f) : MINUS_INFINITY;
      float top = LARGER(tops[h], score);
      ACROSS_WARP(top, LARGER)
      const float decay = power_of(tops[h], top);
      tops[h] = top;
      powers[h] = power_of(score, top);
      totals[h] = fma(totals[h], decay, powers[h]);
      EACH_NUMBER sums[h][p] *= decay;
    }
    // A slot that is not seen may hold anything, which a weight of 0 would not cancel.
    constexpr int kStep = WARP / VALUE_LANES;
    _Pragma("unroll 1") for (int first = 0; first < SLOTS; first += LOADS * kStep) {
      #define EACH_SLOT UNROLL for (int j = 0; j < MIN(LOADS, VALUE_LANES); ++j) \
          if (const int slot = first + j * kStep + lane / VALUE_LANES; true)
      Stored packs[LOADS] = {};
      EACH_SLOT if (IS_SEEN(slot)) packs[j] = load_pack<4>((const u32*)(v_data + start + slot * DEPTH + own_d));
      KEEP_LOADS_ABOVE;
      EACH_SLOT EACH_HEAD {
        const float power = SHUFFLE(powers[h], slot);
        EACH_NUMBER sums[h][p] = fma(power, NUMBER(v, packs[j]), sums[h][p]);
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

/// Waiting for memory is all that this takes. So the parts are loaded 32 at a time, and the first
/// of them before it is known which are used.
constexpr std::string_view kJoinSplits = R"(
  #define EACH_PART UNROLL for (int p = 0; p < 32; ++p)
  const idx head = i / DEPTH % heads;
  const idx origin = i / DEPTH * splits;
  const idx used = used_splits(i / DEPTH / heads);
  float top = SINK;
  float total = power_of(top, top);
  float sum = 0;
  idx first = 0;
  do {
    float tops[32];
    float totals[32];
    float sums[32];
    EACH_PART {
      const idx part = origin + MIN(first + p, splits - 1);
      tops[p] = part_tops(part), totals[p] = part_totals(part), sums[p] = part_sums(part * DEPTH + i % DEPTH);
    }
    const float earlier = top;
    EACH_PART top = first + p < used ? LARGER(top, tops[p]) : top;
    const float base = top == MINUS_INFINITY ? 0 : top;
    total *= power_of(earlier, top);
    sum *= power_of(earlier, top);
    EACH_PART {
      const float share = fast_exp2((tops[p] - base) * 1.44269504f);
      total = first + p < used ? fma(share, totals[p], total) : total;
      sum = first + p < used ? fma(share, sums[p], sum) : sum;
    }
  } while ((first += 32) < used);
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
  const int64_t rows = q[0] * q[1];
  // With little work, it ends sooner if each head has its own warps.
  int64_t together = rows * tables[1] <= kWarpsInFlight ? 1 : kMostHeadsTogether;
  while (sharing % together != 0) --together;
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
      .define("LOADS", together == 1 ? 16 : 8)
      .occupies({kDecodingThreads, 0, 3})
      .define("VALUE_LANES", static_cast<int64_t>(std::bit_ceil<uint64_t>(q[2] / width)));
  return in_order({Task(task).in_groups(
                       ceil_div(rows / together * splits, kDecodingThreads / kWarp), kBySplits),
                   task.for_each(s.out_size(), kJoinSplits)});
}

}  // namespace onward::gpu
