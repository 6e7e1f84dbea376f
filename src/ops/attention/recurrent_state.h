// Layers that carry a state of fixed size from token to token, in place of a cache that grows.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onward::ops {

/// Takes x, [batch, channels, length]; weights, [channels, 1, taps]; an optional bias; and the
/// state, which is the (taps - 1) * 'dilation' columns before x. Gives the depthwise convolution
/// that ends at each column of x, and the next state.
constexpr const char* kCausalConv = "onward.CausalConv";

/// Takes Q, K and V, each [batch, length, its heads, its depth]; the state S, [batch, heads, key
/// depth, value depth]; and perhaps a decay, [batch, length, heads, 1 or key depth], and a rate,
/// [batch, length, heads or 1]. For each token, S is multiplied by the exponential of the decay,
/// and gains the outer product of k with v, or with rate * (v - k @ S). Gives each q @ S, and the
/// last S. Q may have a multiple of the others' heads.
constexpr const char* kLinearRecurrence = "onward.LinearRecurrence";

/// Both have their state at this input.
constexpr size_t kStateInput = 3;

// These are the same for the tokens of several sequences, which lie along the first axis with a
// length of 1. In place of the state they take a pool of states, and they give that back updated.
// Two more inputs come last: the spans, as for kPagedAttention, and the StateSlots of each span.
// Only the generation engine builds them, and kernels trust the indices that it gives them.

constexpr const char* kRaggedCausalConv = "onward.RaggedCausalConv";
constexpr const char* kRaggedLinearRecurrence = "onward.RaggedLinearRecurrence";

/// A span never changes the state that it starts from, so sequences can share that one.
struct StateSlots {
  /// This is -1 for a state of zeros.
  int64_t source;
  int64_t target;
};

}  // namespace onward::ops
