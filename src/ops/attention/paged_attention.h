// Attention over a paged cache, which is a pool of blocks that many sequences share.
//
// The pool of keys is [blocks, key heads, depth, kBlockSlots], and that of values is
// [blocks, key heads, kBlockSlots, depth]. Their type may be narrower than the queries'. Only the
// generation engine builds these operators, and kernels trust the indices that it gives them.
#pragma once

#include <cstdint>

#include "base/numbers/dtype.h"

namespace onward::ops {

/// A block holds the keys or values of this many consecutive tokens of a sequence.
constexpr int64_t kBlockSlots = 32;

/// Takes the two pools, new keys and values of shape [tokens, key heads, depth], and each token's
/// slot, which is its block times kBlockSlots plus its place in the block. Gives the two pools.
/// On a provider that replays, a token whose slot is -1 only pads the step, and is not written.
constexpr const char* kWriteBlocks = "onward.WriteBlocks";

/// This serves a provider that gathers a sequence's blocks before it attends. Its pools, of keys
/// and of values alike, are [blocks, kBlockSlots, key heads, depth]. It takes one pool, new rows of
/// its type and their slots, and gives the pool.
constexpr const char* kWriteRows = "onward.WriteRows";

/// A number that is too large for a 16-bit pool is written as this, and not as infinity.
constexpr float largest_cached(DType dtype) {
  return dtype == DType::kFloat16 ? 65504.0F : 0x1.FEp127F;
}

/// Computes causal attention for the tokens of several sequences at once.
///
/// Q and the result are [tokens, heads, depth]. The two pools follow Q. Each row of the *spans*
/// describes consecutive tokens of one sequence, and the same row of the *block tables* lists that
/// sequence's blocks. The sinks, 'scale', 'softcap' and 'window' are as for kCausalAttention.
constexpr const char* kPagedAttention = "onward.PagedAttention";
enum PagedInput : uint8_t { kPagedKeys = 1, kPagedValues, kPagedSpans, kPagedTables, kPagedSinks };

/// A TokenSpan is one row of the spans.
struct TokenSpan {
  /// This is the index of its first token among Q's.
  int64_t first;
  int64_t count;
  /// This is the position of its first token in its sequence.
  int64_t position;
};

}  // namespace onward::ops
