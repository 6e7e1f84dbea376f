#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace onward::ops {

/// Computes attention over a cache that has room to spare.
///
/// Q and the result are [batch, queries, heads, depth]. K and V are [batch, key heads, capacity,
/// depth], and each of their heads serves a run of Q's. `starts` has, for each entry of the batch,
/// the slot in the cache of its first query's own key. A query sees its own key and those before
/// it, but no more than 'window' if that is above 0, and none past the cache's end. With a
/// 'softcap' c, a scaled score x becomes c * tanh(x / c). The bias broadcasts to [batch, heads,
/// queries, the keys in use or more]. Each head's sink is one more score in its softmax, for a
/// value of zero. 'zero_nan_rows' is as for kScaledAttention.
constexpr const char* kCausalAttention = "onward.CausalAttention";
enum CausalInput : uint8_t { kCausalStarts = 3, kCausalBias, kCausalSinks };

// A *windowed* cache has a fixed capacity. It holds a sequence's latest tokens from its first slot
// on, and when it is full it drops all but those of the last 'window'. Each of these two operators
// turns its first input, which is for a cache that keeps everything, into that for a windowed one.
// The generation engine has its own cache, and so removes them.

/// Takes the sequences' lengths and the capacity, and gives how many tokens of each are held.
constexpr const char* kHeldInWindow = "onward.HeldInWindow";
/// Takes a cache with new tokens at its end, how many slots to drop from the start of each of its
/// rows, and the capacity. Gives that many slots.
constexpr const char* kSlideWindow = "onward.SlideWindow";

/// Returns the most slots that a query looks back over, its own among them. Adding it to a slot
/// cannot overflow.
int64_t causal_window(const Node& node, const Shape& q, const Shape& cache);

}  // namespace onward::ops
