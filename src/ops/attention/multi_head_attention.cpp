// onnxruntime's Attention and MultiHeadAttention, as macros over ScaledAttention.

#include "ops/attention/multi_head_attention.h"

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/attention/heads.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

/// Returns which keys a padding mask keeps, shaped to broadcast over the scores.
Expr kept_keys(Expr mask, Expr q, Expr k) {
  Builder& b = mask.builder();
  const auto rank = std::ssize(mask->shape());
  if (rank == 1) {
    // The mask holds each sample's end, and then, if the vector is twice as long, each one's start.
    const Expr batch = q.dim(0);
    const Expr bounds = b.concat({mask.cast(DType::kInt64), filled(b, DType::kInt64, 0, {batch})});
    const auto part = [&](Expr first) {
      return slice_between(bounds, 0, first, first + batch).reshape({-1, 1, 1, 1});
    };
    const Expr keys = positions(k.dim(2));
    return keys.with("Less", part(b.ints({0})))
        .with("And", keys.with("GreaterOrEqual", part(batch)));
  }
  require(rank >= 2 && rank <= 4, "expected a mask of rank 1 to 4, got shape {}", mask->shape());
  const Expr kept = mask.with("Greater", mask.like(0));
  if (rank < 4) return kept.unsqueeze(rank == 2 ? Ints{1, 2} : Ints{1});
  const Expr rows = slice_between(kept, 2, k.dim(2) - q.dim(2), k.dim(2));
  return slice_between(rows, 3, b.ints({0}), k.dim(2));
}

/// Q, K and V have their heads split, and K and V include the past.
Expr attend(const Node& node, Expr q, Expr k, Expr v, Value* mask, Value* bias) {
  Builder& b = q.builder();
  const DType dtype = q->dtype();
  if (mask != nullptr) {
    bias = add_biases(
        b, bias, mask_to_bias(kept_keys(b(mask), q, k), dtype, node.real("mask_filter_value")));
  }
  if (node.flag("unidirectional")) {
    const Expr allowed = key_distances(q, k).with("GreaterOrEqual", q.dim(2) - k.dim(2));
    bias = add_biases(b, bias, mask_to_bias(allowed, dtype, -HUGE_VAL));
  }
  const auto [queries, scale] = scaled_queries(q, node.real("scale"));
  return merge_heads(b.op(kScaledAttention, {queries, k, v, bias}, {{"scale", scale}}));
}

/// Returns the positions where Q, K and V start along the last axis of `packed`, and where V ends.
Values projection_bounds(const Node& node, Expr packed) {
  Builder& b = packed.builder();
  const Ints& sizes = node.ints("qkv_hidden_sizes");
  require(sizes.empty() || sizes.size() == 3, "expected three 'qkv_hidden_sizes', got {}", sizes);
  Values bounds = {b.ints({0})};
  for (size_t i = 0; i < 3; ++i) {
    bounds.push_back(b(bounds.back()) + (sizes.empty() ? packed.dim(-1) / 3 : b.ints({sizes[i]})));
  }
  return bounds;
}

Values attend_parts(Builder& b, const Node& node, FunctionRef<Expr(size_t)> part, Value* mask,
                    Value* past, Value* bias) {
  refuse(node.flag("do_rotary"), "'do_rotary'");
  refuse(node.flag("past_present_share_buffer"), "'past_present_share_buffer'");
  const auto heads = [&](size_t i) {
    const Expr own = split_heads(part(i), node.integer("num_heads"));
    if (i == 0 || past == nullptr) return own;
    return b.concat({gather(with_rank(b(past), 5), b.integer(static_cast<int64_t>(i) - 1)), own},
                    2);
  };
  const Expr q = heads(0);
  const Expr k = heads(1);
  const Expr v = heads(2);
  Values results = {attend(node, q, k, v, mask, bias)};
  if (node.outputs().size() > 1) results.push_back(b.concat({k.unsqueeze({0}), v.unsqueeze({0})}));
  return results;
}

/// The weights are cut in three, which folds, so that the product need not be.
Values expand_projected_attention(Builder& b, const Node& node) {
  const Values bounds = projection_bounds(node, b(node.input(1)));
  const auto project = [&](size_t i) {
    const auto own = [&](Value* all) {
      return slice_between(b(all), -1, bounds[i], bounds[i + 1]);
    };
    const Expr y = with_rank(b(node.input(0)), 3).with("MatMul", own(node.input(1)));
    return node.input(2) != nullptr ? y + own(node.input(2)) : y;
  };
  return attend_parts(b, node, project, node.input(3), node.input(4), node.input(5));
}

Values expand_multi_head_attention(Builder& b, const Node& node) {
  refuse(node.input(8) != nullptr || node.input(9) != nullptr, "sharing the cache's buffer");
  Values parts = {node.input(0), node.input(1), node.input(2)};
  // Packed forms are [batch, length, heads, 2 or 3, depth].
  const auto unpack = [&](Value* packed, size_t first) {
    for (size_t i = first; i < 3; ++i) {
      const Expr part =
          gather(with_rank(b(packed), 5), b.integer(static_cast<int64_t>(i - first)), 3);
      parts[i] = part.reshape_to(b.concat({part.dims(0, 2), part.dim(2) * part.dim(3)}));
    }
  };
  if (parts[1] == nullptr) unpack(parts[0], 0);
  if (parts[2] == nullptr) unpack(parts[1], 1);

  const Expr width = b(parts[0]).dim(-1);
  const auto heads = [&](size_t i) {
    Expr x = b(parts[i]);
    if (i == 0 || x->shape().size() != 4) {  // Otherwise it is a cache, whose bias has been added.
      const Expr first = width * static_cast<double>(i);
      if (node.input(3) != nullptr)
        x = x + slice_between(b(node.input(3)), 0, first, first + x.dim(-1));
      x = split_heads(x, node.integer("num_heads"));
    }
    Value* past = i > 0 ? node.input(5 + i) : nullptr;
    return past != nullptr ? b.concat({with_rank(b(past), 4), x}, 2) : x;
  };
  const Expr q = heads(0);
  const Expr k = heads(1);
  const Expr v = heads(2);
  return {attend(node, q, k, v, node.input(4), node.input(5)), k, v};
}

Attributes common_attributes() {
  return {"num_heads", {"scale", 0.0F}, {"unidirectional", 0}, {"mask_filter_value", -10000.0F}};
}

}  // namespace

Attributes projected_attention_attributes() {
  Attributes attributes = common_attributes();
  attributes.insert(attributes.end(), {"qkv_hidden_sizes",
                                       {"do_rotary", 0},
                                       "rotary_embedding_dim",
                                       {"past_present_share_buffer", 0}});
  return attributes;
}

Values attend_projected(Builder& b, const Node& node, Expr qkv, Value* mask_index, Value* past,
                        Value* attention_bias) {
  const Values bounds = projection_bounds(node, qkv);
  const auto part = [&](size_t i) { return slice_between(qkv, -1, bounds[i], bounds[i + 1]); };
  return attend_parts(b, node, part, mask_index, past, attention_bias);
}

void define_multi_head_attention(OpRegistry& ops) {
  add_macro(ops, "com.microsoft.Attention", "T:float, T, T?, int32?, T?, T?, int32? -> T, T",
            projected_attention_attributes(), expand_projected_attention);
  add_macro(ops, "com.microsoft.MultiHeadAttention",
            "T:float, T?, T?, T?, int32?, T?, T?, T?, int32?, int32? -> T, T, T, T",
            common_attributes(), expand_multi_head_attention);
}

}  // namespace onward::ops
