// Attention over a cache, and onnxruntime's GroupQueryAttention, which also fills one.

#include "ops/attention/causal_attention.h"

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/attention/heads.h"
#include "ops/attention/rotary.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

/// Returns `x`, with zeros at the end of `axis` or cut short, so that it has this length.
Expr with_length(Expr x, int64_t axis, Expr length) {
  Builder& b = x.builder();
  return b.op("Pad", {x, b.concat({b.ints({0}), length - x.dim(axis)}), nullptr, b.ints({axis})});
}

void causal_shapes(Inference& c) {
  c.require_rank(0, 4, "Q");
  c.require_rank(1, 4, "the cache");
  const Dims& q = c.shape(0);
  const Dims& k = c.shape(1);
  c.require_shape(1, {q[0], k[1], k[2], q[3]}, "the cache of keys");
  c.require_shape(2, k, "the cache of values");
  c.require_shape(kCausalStarts, {q[0]}, "the lengths");
  if (q[2].is_constant() && k[1].is_constant()) {
    require(k[1].value() > 0 && q[2].value() % k[1].value() == 0,
            "expected the {} heads to be a multiple of the cache's {}", q[2], k[1]);
  }
  if (c.has(kCausalBias)) {
    c.require_rank(kCausalBias, 4, "the bias");
    require_broadcasts_to(c, kCausalBias, {q[0], q[2], q[1], c.shape(kCausalBias)[3]}, "the bias");
  }
  if (c.has(kCausalSinks)) c.require_shape(kCausalSinks, {q[2]}, "the sinks");
  c.set_shape(q);
}

Expr causal_bias(Builder& b, const Node& node, Expr q, Expr k) {
  const Expr distances = key_distances(q, k) + b(node.input(kCausalStarts)).reshape({-1, 1, 1, 1});
  Expr allowed = distances.with("GreaterOrEqual", b.integer(0));
  if (const int64_t window = node.integer("window"); window > 0)
    allowed = allowed.with("And", distances.with("Less", b.integer(window)));
  const Expr mask = mask_to_bias(allowed, q->dtype(), -HUGE_VAL);
  Value* bias = node.input(kCausalBias);
  return bias != nullptr ? mask + with_length(b(bias), 3, k.dim(2)) : mask;
}

Values decompose_causal(Builder& b, const Node& node) {
  const Ints swap = {0, 2, 1, 3};
  const Expr q = with_rank(b(node.input(0)), 4).transpose(swap);
  const Expr k = repeat_heads(with_rank(b(node.input(1)), 4), q);
  const Expr v = repeat_heads(with_rank(b(node.input(2)), 4), q);
  const Expr bias = causal_bias(b, node, q, k);
  const double cap = node.real("softcap");
  Value* sinks = node.input(kCausalSinks);
  if (cap <= 0 && sinks == nullptr) {
    const Attributes attributes = {{"scale", node.real("scale")},
                                   {"zero_nan_rows", node.integer("zero_nan_rows")}};
    return {b.op(kScaledAttention, {q, k, v, bias}, attributes).transpose(swap)};
  }
  Expr scores = widened(q).with("MatMul", widened(k).transpose({0, 1, 3, 2})) * node.real("scale");
  scores = (cap > 0 ? (scores / cap).then("Tanh") * cap : scores) + widened(bias);
  if (sinks != nullptr) {
    const Expr column = b.concat({q.dims(0, 3), b.ints({1})});
    scores = b.concat({scores, widened(b(sinks)).reshape({-1, 1, 1}).with("Expand", column)}, 3);
  }
  Expr weights = slice_between(scores.then("Softmax"), 3, b.ints({0}), k.dim(2));
  if (node.flag("zero_nan_rows")) weights = nan_to_zero(weights);
  return {weights.with("MatMul", widened(v)).cast(q->dtype()).transpose(swap)};
}

void held_in_window_shapes(Inference& c) {
  if (const std::optional<Ints> capacity = c.ints(1)) {
    require(capacity->at(0) >= c.node.integer("window"),
            "expected the cache to have room for the window of {}, got {} slots",
            c.node.integer("window"), capacity->at(0));
  }
  same_shape(c);
}

Values decompose_held_in_window(Builder& b, const Node& node) {
  const Expr lengths = b(node.input(0));
  const Expr capacity = b(node.input(1));
  // A capacity below the window makes a step of 0, and dividing by that fails.
  const Expr step = (capacity - b.integer(node.integer("window") - 1)).with("Max", b.integer(0));
  const Expr excess = (lengths - capacity).with("Max", b.integer(0));
  return {lengths - (excess + step - 1) / step * step};
}

void slide_window_shapes(Inference& c) {
  c.require_rank(0, 4, "the cache");
  Dims shape = c.shape(0);
  const std::optional<Dims> capacity = c.elements(2);
  shape[2] = capacity ? capacity->at(0) : Dim::unknown();
  c.set_shape(std::move(shape));
}

Values decompose_slide_window(Builder& b, const Node& node) {
  const Expr cache = b(node.input(0));
  const Expr slots =
      b(node.input(1)).reshape({-1, 1, 1, 1}) + positions(b(node.input(2))).unsqueeze({1});
  // Slots past the last token may hold anything.
  const Expr indices =
      slots.with("Min", cache.dim(2) - 1)
          .with("Expand", b.concat({cache.dims(0, 2), node.input(2), cache.dim(3)}));
  return {b.op("GatherElements", {cache, indices}, {{"axis", 2}})};
}

class GroupQueryAttention {
 public:
  GroupQueryAttention(Builder& b, const Node& node)
      : b_(b),
        node_(node),
        query_(with_rank(b(node.input(0)), 3)),
        starts_(first_slots()),
        held_(held(starts_)) {}

  Values expand() {
    const Values parts = projections();
    const Expr keys = appended(kPastKey, prepared(b_(parts[1]), kKeyNorm, "k_norm_epsilon"));
    const Expr values = appended(kPastKey + 1, b_(parts[2]));
    const auto [q, scale] =
        scaled_queries(prepared(b_(parts[0]), kQueryNorm, "q_norm_epsilon"), node_.real("scale"));
    Value* sinks = node_.input(kSinks);
    if (sinks == nullptr && node_.integer("smooth_softmax") == 1)
      sinks = filled(b_, q->dtype(), 0, {q.dim(2)});
    const Expr y = b_.op(kCausalAttention, {q, keys, values, held_, node_.input(kBias), sinks},
                         {{"scale", scale},
                          {"softcap", node_.real("softcap")},
                          {"window", node_.integer("local_window_size")}});
    return {y.reshape_to(b_.concat({y.dims(0, 2), y.dim(2) * y.dim(3)})), present(keys),
            present(values)};
  }

 private:
  enum Input : uint8_t {
    kPastKey = 3,
    kLastSlots = 5,
    kTotal,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kQueryNorm = 14,
    kKeyNorm,
  };

  Expr total() const { return b_(node_.input(kTotal)).cast(DType::kInt64).reshape({1}); }

  /// A first prompt is padded on the right, and starts at 0 however long it is.
  Expr first_slots() const {
    const Expr ends = b_(node_.input(kLastSlots)).cast(DType::kInt64).reshape({-1}) + 1;
    return b_.where(query_.dim(1).with("Equal", total()), b_.integer(0), ends - query_.dim(1));
  }

  bool is_windowed() const { return node_.flag("sliding_window_cache"); }
  Expr capacity() const { return with_rank(b_(node_.input(kPastKey)), 4).dim(2); }

  /// Returns how many tokens of sequences of these lengths the cache holds.
  Expr held(Expr lengths) const {
    if (!is_windowed()) return lengths;
    const int64_t window = node_.integer("local_window_size");
    require(window > 0 && node_.input(kPastKey) != nullptr,
            "'sliding_window_cache' needs a 'local_window_size', and a past");
    refuse(node_.input(kBias) != nullptr, "a bias with 'sliding_window_cache'");
    return b_.op(kHeldInWindow, {lengths, capacity()}, {{"window", window}});
  }

  Expr present(Expr cache) const {
    if (!is_windowed()) return cache;
    const Expr dropped = held_ + query_.dim(1) - held(starts_ + query_.dim(1));
    return b_.op(kSlideWindow, {cache, dropped, capacity()});
  }

  /// Returns Q, K and V, each as [batch, length, heads, depth].
  Values projections() const {
    const int64_t heads = node_.integer("num_heads");
    const int64_t key_heads = node_.integer("kv_num_heads");
    require(heads > 0 && key_heads > 0 && heads <= INT32_MAX && heads % key_heads == 0,
            "expected 'num_heads' to be a multiple of 'kv_num_heads', got {} and {}", heads,
            key_heads);
    require((node_.input(1) == nullptr) == (node_.input(2) == nullptr),
            "expected both the key and the value, or neither");
    if (node_.input(1) != nullptr) {
      return {by_heads(query_, heads), by_heads(b_(node_.input(1)), key_heads),
              by_heads(b_(node_.input(2)), key_heads)};
    }
    return b_.node(
        "Split", {by_heads(query_, heads + 2 * key_heads), b_.ints({heads, key_heads, key_heads})},
        {{"axis", 2}}, 3);
  }

  /// Queries or keys, normalized and rotated as the node asks.
  Expr prepared(Expr x, size_t norm, const char* epsilon) const {
    if (node_.input(norm) != nullptr) {
      x = b_.op("RMSNormalization", {x, node_.input(norm)},
                {{"epsilon", node_.real(node_.has(epsilon) ? epsilon : "qk_norm_epsilon")}});
    }
    if (!node_.flag("do_rotary")) return x;
    require(node_.input(kCos) != nullptr && node_.input(kSin) != nullptr,
            "'do_rotary' needs the inputs cos_cache and sin_cache");
    const Expr slots = node_.input(kPositions) != nullptr
                           ? with_rank(b_(node_.input(kPositions)), 2)
                           : starts_.unsqueeze({1}) + positions(query_.dim(1));
    const auto angles = [&](size_t i) {
      return gather(with_rank(b_(node_.input(i)), 2), slots).unsqueeze({2});
    };
    return rotate(x, angles(kCos), angles(kSin), node_.flag("rotary_interleaved"));
  }

  Expr appended(size_t past, Expr rows) const {
    rows = rows.transpose({0, 2, 1, 3});
    Value* given = node_.input(past);
    const auto length = [&] {
      return is_windowed() ? capacity() + query_.dim(1) : b_(given).dim(2).with("Max", total());
    };
    const Expr cache = given != nullptr
                           ? with_length(with_rank(b_(given), 4), 2, length())
                           : filled(b_, rows->dtype(), 0, {rows.dims(0, 2), total(), rows.dim(3)});
    return b_.op("TensorScatter", {cache, rows, held_});
  }

  Builder& b_;
  const Node& node_;
  Expr query_;
  Expr starts_;
  /// The new tokens are written after this many slots of the cache.
  Expr held_;
};

Values expand_group_query_attention(Builder& b, const Node& node) {
  refuse(node.input(12) != nullptr || node.input(13) != nullptr ||
             node.string("k_quant_type") != "NONE" || node.string("v_quant_type") != "NONE",
         "a quantized cache");
  refuse(node.input(16) != nullptr, "the input query_seqlens");
  refuse(!node.flag("causal"), "attention that is not 'causal'");
  refuse(node.flag("qk_output"), "'qk_output'");
  return GroupQueryAttention(b, node).expand();
}

}  // namespace

int64_t causal_window(const Node& node, const Shape& q, const Shape& cache) {
  const int64_t window = node.integer("window");
  return std::min(window > 0 ? window : INT64_MAX, cache[2] + q[1]);
}

void define_causal_attention(OpRegistry& ops) {
  ops.add({.name = kCausalAttention,
           .signature = "T:float, T, T, int64, T?, T? -> T",
           .attributes = {{"scale", 1.0F}, {"softcap", 0.0F}, {"window", -1}, {"zero_nan_rows", 0}},
           .shapes = causal_shapes,
           .decompose = decompose_causal});
  ops.add({.name = kHeldInWindow,
           .signature = "int64, int64 -> int64",
           .attributes = {"window"},
           .shapes = held_in_window_shapes,
           .decompose = decompose_held_in_window});
  ops.add({.name = kSlideWindow,
           .signature = "T:float, int64, #int64 -> T",
           .shapes = slide_window_shapes,
           .decompose = decompose_slide_window});
  add_macro(
      ops, "com.microsoft.GroupQueryAttention",
      "T:float, T?, T?, C?, C?, int32, int32, T?, T?, int64?, T?, T?, float?, float?, T?, T?, "
      "int32? -> T, T, T, T",
      {"num_heads",
       "kv_num_heads",
       {"scale", 0.0F},
       {"softcap", 0.0F},
       {"local_window_size", -1},
       {"do_rotary", 0},
       {"rotary_interleaved", 0},
       {"smooth_softmax", 0},
       {"qk_norm_epsilon", 1e-6F},
       "q_norm_epsilon",
       "k_norm_epsilon",
       {"causal", 1},
       {"sliding_window_cache", 0},
       {"qk_output", 0},
       {"k_quant_type", "NONE"},
       {"v_quant_type", "NONE"},
       "kv_cache_bit_width"},
      expand_group_query_attention);
}

}  // namespace onward::ops
