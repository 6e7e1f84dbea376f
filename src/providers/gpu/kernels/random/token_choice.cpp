// Choosing a language model's tokens, in a kernel of CUDA's tier.

#include "ops/random/token_choice.h"

#include <bit>

#include "providers/gpu/kernels/reduction/rows.h"

namespace onward::gpu {
namespace {

/// A lane's tokens are those with its number modulo GROUP. Each SHARD of them has its best key
/// found beforehand, by many groups, so the one group that takes a row reads few scores.
constexpr int64_t kShard = 16;
constexpr std::string_view kKeyOf = R"(
  const auto key_of = [&](idx token) -> u64 {
    const float score = scores(origin + token) + 0.0f;
    const u32 bits = BITS_OF_FLOAT(score);
    const u64 order = bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
    return score > MINUS_INFINITY ? order << token_bits | (vocabulary - 1 - token) : 0;
  };
)";

constexpr std::string_view kBestOfShards = R"(
  const idx origin = GROUP_INDEX / shards * vocabulary;
  KEY_OF
  u64 best = 0;
  _Pragma("unroll") for (int j = 0; j < SHARD; ++j) {
    const u64 key = key_of(MIN((GROUP_INDEX % shards * SHARD + j) * GROUP + THREAD, vocabulary - 1));
    best = (GROUP_INDEX % shards * SHARD + j) * GROUP + THREAD < vocabulary ? MAX(best, key) : best;
  }
  set_bests(GROUP_INDEX * GROUP + THREAD, best);
)";

/// A group takes a row, and sorts nothing. Each token has a *key*, which orders the tokens by their
/// scores, and a *mass*, which is its weight as an integer, so that sums of masses are exact. Each
/// cut is then the largest key above which some sum reaches a target, and is found bit by bit.
constexpr std::string_view kChoose = R"(
  const idx origin = row * row_length;
  KEY_OF
  #define BEST_OF(shard) bests((row * shards + (shard)) * LANES + lane)
  const float temperature = draws(5 * row);
  const idx top_k = draws(5 * row + 1) < row_length ? (idx)draws(5 * row + 1) : 0;
  const float top_p = draws(5 * row + 2);
  const auto token_of = [&](u64 key) { return row_length - 1 - (idx)(key & (((u64)1 << token_bits) - 1)); };
  const auto total = [&](u64 own) {
    SHARE(own, PLUS);
    return own;
  };
  const auto cut = [&](int bits, u64 target, auto sum_from) {
    u64 key = 0;
    for (int bit = bits - 1; bit >= 0; --bit) {
      if (total(sum_from(key | (u64)1 << bit)) >= target) key |= (u64)1 << bit;
    }
    return key;
  };
  const auto share = [](float fraction, u64 whole) {
    const u64 part = (u64)((double)fraction * whole);
    return MIN(MAX(part, 1), whole);
  };

  u64 own_best = 0;
  _Pragma("unroll 16") for (idx shard = 0; shard < shards; ++shard) {
    const u64 key = BEST_OF(shard);
    own_best = MAX(own_best, key);
  }
  u64 best = own_best;
  SHARE(best, MAX);
  if (best == 0 || top_k == 1) {
    if (is_leader) set_y(row, best == 0 ? -1 : token_of(best));
    return;
  }
  const float top = scores(origin + token_of(best));
  const auto mass_of = [&](idx token) -> u64 {
    const float score = scores(origin + token);
    return (u64)((score == top ? 1 : score > MINUS_INFINITY ? exp((score - top) / temperature) : 0) * 0x1p40f);
  };
  const u64 least_mass = (u64)(MIN(draws(5 * row + 3), 1.0f) * 0x1p40f);

  if (top_k == 0 && top_p >= 1) {
    // The sum goes by the tokens' numbers, so each lane takes a stretch of them.
    const idx length = (row_length + LANES - 1) / LANES;
    const auto kept_mass = [&](idx token) {
      const u64 mass = token < row_length ? mass_of(token) : 0;
      return mass >= least_mass ? mass : 0;
    };
    u64 own = 0;
    for (idx j = 0; j < length; ++j) own += kept_mass(lane * length + j);
    const u64 target = share(draws(5 * row + 4), total(own));
    const u64 own_key = LANES - lane;
    const u64 key = cut(10, target, [&](u64 from) { return own_key >= from ? own : 0; });
    u64 sum = total(own_key > key ? own : 0);
    if (own_key != key) return;
    idx token = lane * length;
    while ((sum += kept_mass(token)) < target) ++token;
    set_y(row, token);
    return;
  }

  // Each lane lists those of its tokens that could stay, which are few. With top_k, they reach the
  // k-th of the lanes' best. Without, the tokens left out are too light to make up the rest.
  const int key_bits = 32 + token_bits;
  u64 least_key = 1;
  u64 whole = 0;
  if (top_k > 0 && top_k <= LANES)
    least_key = cut(key_bits, top_k, [&](u64 from) { return (u64)(own_best >= from); });
  if (top_k == 0) {
    _Pragma("unroll 8") EACH(j) whole += mass_of(j);
    whole = total(whole);
  }
  const u64 too_light = top_k == 0 ? (u64)((1 - top_p) * 0.5f * whole / row_length) : 0;
  idx end = origin + lane;
  for (idx shard = 0; shard < shards; ++shard) {
    // The halving allows for exp, whose last bit need not rise with its argument.
    if (BEST_OF(shard) < MAX(least_key, 1) || mass_of(token_of(BEST_OF(shard))) < too_light / 2) continue;
    for (idx j = shard * SHARD * LANES + lane; j < MIN((shard + 1) * SHARD * LANES, row_length); j += LANES) {
      if (key_of(j) < MAX(least_key, 1) || mass_of(j) < too_light) continue;
      set_keys(end, key_of(j));
      set_masses(end, mass_of(j));
      end += LANES;
    }
  }
  const auto listed = [&](u64 from, bool counts, u64 lightest) {
    u64 sum = 0;
    for (idx at = origin + lane; at < end; at += LANES) {
      if (keys(at) >= MAX(from, least_key) && masses(at) >= lightest) sum += counts ? 1 : masses(at);
    }
    return sum;
  };
  if (top_k > 0) {
    least_key = cut(key_bits, top_k, [&](u64 from) { return listed(from, true, 0); });
    whole = total(listed(0, false, 0));
  }
  if (top_p < 1) least_key = cut(key_bits, share(top_p, whole), [&](u64 from) { return listed(from, false, 0); });
  const u64 target = share(draws(5 * row + 4), total(listed(0, false, least_mass)));
  const u64 key = cut(key_bits, target, [&](u64 from) { return listed(from, false, least_mass); });
  if (is_leader) set_y(row, token_of(key));
)";

Launch choose_tokens(Setup& s, const Gpu& gpu) {
  const int64_t vocabulary = s.shape()[1];
  // A mass has 40 bits, and their sum must fit 64.
  require(vocabulary < 1 << 24, "expected fewer than {} tokens, got {}", 1 << 24, vocabulary);
  const Array scores = scratch(s, DType::kFloat32, s.size());
  const int64_t shards = ceil_div(vocabulary, kShard * kGroupSize);
  Task task = gpu.task("choose_tokens")
                  .reads("scores", scores)
                  .writes("bests", scratch(s, DType::kUInt64, s.out_size() * shards * kGroupSize))
                  .index("vocabulary", vocabulary)
                  .index("shards", shards)
                  .index("token_bits", static_cast<int64_t>(std::bit_width<uint64_t>(vocabulary)))
                  .define("SHARD", kShard)
                  .define("KEY_OF", kKeyOf);
  const Command find_bests = Task(task).in_groups(s.out_size() * shards, kBestOfShards);
  return in_order(
      {gpu.task("duplicate")
           .reads("x", input(s).raw())
           .writes("y", scores.raw())
           .for_each(s.size(), "set_y(i, x(i));"),
       gpu.task("edit_scores")
           .reads("edits", input(s, 2))
           .writes("scores", scores)
           .index("vocabulary", vocabulary)
           .index("edits_in_row", s.shape(2)[1])
           .for_each(s.size(2) / 4, R"(
             if (!(edits(4 * i) >= 0 && edits(4 * i) < vocabulary)) return;
             const idx at = i / edits_in_row * vocabulary + (idx)edits(4 * i);
             const float score = scores(at) + edits(4 * i + 1);
             set_scores(at, (score < 0 ? score * edits(4 * i + 2) : score / edits(4 * i + 2)) + edits(4 * i + 3));
           )"),
       find_bests,
       for_rows(task.reads("draws", input(s, 1))
                    .writes("keys", scratch(s, DType::kUInt64, s.size()))
                    .writes("masses", scratch(s, DType::kUInt64, s.size()))
                    .writes("y", output(s)),
                {s.out_size(), vocabulary, true, kGroupSize}, DType::kUInt64, kChoose)});
}

}  // namespace

void add_token_choice(KernelTable& table) {
  if (table.gpu().abilities.has_warps)
    table.add(ops::kChooseTokens, KernelTable::Work::kComputes, choose_tokens);
}

}  // namespace onward::gpu
