// Rotary position embeddings.

#include "ops/attention/rotary.h"

#include "ops/attention/heads.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

void rotate_shapes(Inference& c) {
  c.require_rank(0, 4, "the input");
  c.require_rank(1, 4, "the cosines");
  c.require_shape(2, c.shape(1), "the sines");
  Dims pairs = c.shape(0);
  const Dim depth = std::exchange(pairs[3], c.shape(1)[3]);
  require(!depth.is_constant() || !pairs[3].is_constant() || 2 * pairs[3].value() <= depth.value(),
          "{} angles are too many for heads of {} numbers", pairs[3], depth);
  require_broadcasts_to(c, 1, pairs, "the angles");
  same_shape(c);
}

Values decompose_rotate(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr cos = b(node.input(1));
  const Expr sin = b(node.input(2));
  const bool interleaved = node.flag("interleaved");
  const Expr half = cos.dim(-1);
  const Expr width = half * 2;
  const auto part = [&](Value* begin, Value* end, int64_t step) {
    return b.op("Slice", {x, begin, end, b.ints({-1}), b.ints({step})});
  };
  const Expr first = interleaved ? part(b.ints({0}), width, 2) : part(b.ints({0}), half, 1);
  const Expr second = interleaved ? part(b.ints({1}), width, 2) : part(half, width, 1);
  const Expr real = cos * first - sin * second;
  const Expr imaginary = sin * first + cos * second;
  const Expr rotated = interleaved ? b.concat({real.unsqueeze({-1}), imaginary.unsqueeze({-1})}, -1)
                                         .reshape_to(b.concat({x.dims(0, -1), width}))
                                   : b.concat({real, imaginary}, -1);
  if (rotated->dim(-1) == x->dim(-1)) return {rotated};
  return {b.concat({rotated, part(width, b.ints({INT64_MAX}), 1)}, -1)};
}

/// `x` is [batch, heads, length, depth], unless `flat_heads` says how many lie side by side in its
/// last axis. The angles are [batch, length, pairs].
Expr embed(const Node& node, Expr x, Value* flat_heads, Expr cos, Expr sin) {
  Builder& b = x.builder();
  const bool is_flat = flat_heads != nullptr;
  x = with_rank(x, is_flat ? 3 : 4);
  const Expr heads =
      is_flat ? x.reshape_to(b.concat({x.dims(0, 2), flat_heads, x.dim(2) / b(flat_heads)})) : x;
  const int64_t given = node.integer("rotary_embedding_dim");
  const Expr half = given > 0 ? b.ints({given / 2}) : heads.dim(3) / 2;
  // The reshape refuses a table of another width.
  const auto for_each_head = [&](Expr angles) {
    return angles.reshape_to(b.concat({angles.dim(0), angles.dim(1), half}))
        .unsqueeze({is_flat ? 2 : 1});
  };
  const Expr y = rotate(heads, for_each_head(cos), for_each_head(sin), node.flag("interleaved"));
  return is_flat ? y.reshape_to(x.dims()) : y;
}

Values standard_embedding(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const bool is_flat = has_merged_heads(*node.input(0), node.has("num_heads"));
  Value* heads = nullptr;
  if (is_flat) {
    require(node.integer("num_heads") > 0, "expected 'num_heads' to be above 0");
    heads = b.ints({node.integer("num_heads")});
  }
  const auto angles = [&](size_t i) {
    return node.input(3) != nullptr ? gather(b(node.input(i)), node.input(3)) : b(node.input(i));
  };
  return {embed(node, x, heads, angles(1), angles(2))};
}

/// Returns how many heads lie side by side in the last axis, or null if they have their own axis.
Value* contrib_flat_heads(Builder& b, const Node& node) {
  refuse(node.flag("is_packed_batching"), "'is_packed_batching'");
  const Expr x = b(node.input(0));
  const int64_t given = node.integer("num_heads");
  if (x->shape().size() == 4) return nullptr;
  return given > 0 ? b.ints({given}) : x.dim(-1) / (b(node.input(2)).dim(-1) * 2);
}

/// Each pair of numbers is rotated by one of a token's three positions: in time, height or width.
Values multimodal_embedding(Builder& b, const Node& node) {
  refuse(node.real("scale") != 1, "a 'scale' other than 1");
  const Ints& sections = node.ints("mrope_section");
  require(sections.size() == 3 && std::ranges::min(sections) >= 0 &&
              std::ranges::max(sections) <= INT16_MAX,
          "expected 'mrope_section' to be three sizes, got {}", sections);
  const auto axis_of = [&](int64_t pair) -> int64_t {
    if (node.flag("mrope_layout")) return pair / 3 < sections[pair % 3] ? pair % 3 : 0;
    return pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
  };
  Ints axes = iota(0, sections[0] + sections[1] + sections[2]);
  std::ranges::transform(axes, axes.begin(), axis_of);
  const auto angles = [&](size_t i) {
    const auto along = [&](int64_t axis) {
      return gather(b(node.input(i)), gather(with_rank(b(node.input(1)), 3), b.integer(axis)));
    };
    const auto is_along = [&](int64_t axis) { return b.ints(axes).with("Equal", b.integer(axis)); };
    return b.where(is_along(0), along(0), b.where(is_along(1), along(1), along(2)));
  };
  return {embed(node, b(node.input(0)), contrib_flat_heads(b, node), angles(2), angles(3))};
}

Values contrib_embedding(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  Value* heads = contrib_flat_heads(b, node);
  // A single number is the first token's position.
  Expr position_ids = b(node.input(1));
  if (position_ids->shape().size() <= 1)
    position_ids = (position_ids.reshape({}) + positions(x.dim(-2))).unsqueeze({0});
  return {embed(node, x, heads, gather(b(node.input(2)), position_ids),
                gather(b(node.input(3)), position_ids))};
}

}  // namespace

void define_rotary(OpRegistry& ops) {
  ops.add({.name = kRotate,
           .signature = "T:float, T, T -> T",
           .attributes = {{"interleaved", 0}},
           .shapes = rotate_shapes,
           .decompose = decompose_rotate});
  add_macro(ops, "RotaryEmbedding", "T:float, T, T, int64? -> T",
            {{"interleaved", 0}, "num_heads", {"rotary_embedding_dim", 0}}, standard_embedding);
  add_macro(ops, "com.microsoft.RotaryEmbedding", "T:float, int64, T, T -> T",
            {{"interleaved", 0},
             {"num_heads", 0},
             {"rotary_embedding_dim", 0},
             {"is_packed_batching", 0},
             "scale"},
            contrib_embedding);
  add_macro(ops, "com.microsoft.MRotaryEmbedding", "T:float, int64, T, T -> T",
            {{"interleaved", 0},
             {"num_heads", 0},
             {"rotary_embedding_dim", 0},
             {"is_packed_batching", 0},
             {"scale", 1.0F},
             "mrope_section",
             {"mrope_layout", 0}},
            multimodal_embedding);
}

}  // namespace onward::ops
