// Operators that are a few reshapes, transposes or comparisons of positions. All are macros.

#include "ops/families.h"

namespace onward::ops {
namespace {

int64_t block_size(const Node& node) {
  const int64_t size = node.integer("blocksize");
  require(size > 0 && size <= INT16_MAX, "expected a positive 'blocksize', got {}", size);
  return size;
}

bool has_channels_outermost(const Node& node) { return node.choice("mode", {"DCR", "CRD"}) == 1; }

Values depth_to_space(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 4);
  const Expr size = b.ints({block_size(node)});
  const Expr channels = x.dim(1) / (size * size);
  const Expr blocks = has_channels_outermost(node)
                          ? x.reshape_to(b.concat({x.dim(0), channels, size, size, x.dims(2)}))
                                .transpose({0, 1, 4, 2, 5, 3})
                          : x.reshape_to(b.concat({x.dim(0), size, size, channels, x.dims(2)}))
                                .transpose({0, 3, 4, 1, 5, 2});
  return {blocks.reshape_to(b.concat({x.dim(0), channels, x.dims(2) * size}))};
}

Values space_to_depth(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 4);
  const Expr size = b.ints({block_size(node)});
  const Expr blocks =
      x.reshape_to(b.concat({x.dims(0, 2), x.dim(2) / size, size, x.dim(3) / size, size}));
  const Ints order = has_channels_outermost(node) ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4};
  return {blocks.transpose(order).reshape_to(
      b.concat({x.dim(0), x.dim(1) * size * size, x.dims(2) / size}))};
}

Values center_crop_pad(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  Value* axes = node.has("axes") ? b.ints(node.ints("axes")) : static_cast<Value*>(nullptr);
  const Expr change =
      b(node.input(1)).cast(DType::kInt64) - (axes ? gather(x.dims(), axes) : x.dims());
  const Expr before = change / 2;  // Whether it pads or crops, an odd one goes at the end.
  return {b.op("Pad", {x, b.concat({before, change - before}), nullptr, axes})};
}

Values eye_like(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 2);
  const Expr diagonal = positions(x.dim(0)).unsqueeze({1}) + b.integer(node.integer("k"));
  return {positions(x.dim(1))
              .with("Equal", diagonal)
              .cast(node.has("dtype") ? node.dtype("dtype") : x->dtype())};
}

/// Returns whether each position along `axis` is the one that `indices`, whose size there is 1,
/// names.
Expr is_position(Expr indices, int64_t axis, Expr count) {
  Builder& b = indices.builder();
  const Expr trailing =
      axis == -1 ? b.ints({}) : ones_for_axes(indices, std::min(axis, kMaxRank) + 1);
  return indices.with("Equal",
                      positions(count).with("Reshape", b.concat({b.ints({-1}), trailing})));
}

Values one_hot(Builder& b, const Node& node) {
  const int64_t axis = node.integer("axis");
  const Expr depth = b(node.input(1)).cast(DType::kInt64).reshape({});
  const Expr indices = b(node.input(0)).cast(DType::kInt64).unsqueeze({axis});
  const Expr wrapped = b.where(indices.with("Less", b.integer(0)), indices + depth, indices);
  const Expr values = b(node.input(2)).reshape({2});
  return {b.where(is_position(wrapped, axis, depth), gather(values, b.integer(1)),
                  gather(values, b.integer(0)))};
}

Values hardmax(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const int64_t axis = node.integer("axis");
  const Expr best = x.then("ArgMax", {{"axis", axis}});
  return {is_position(best, axis, gather(x.dims(), b.integer(axis))).cast(x->dtype())};
}

Values reverse_sequence(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const int64_t time_axis = node.integer("time_axis");
  require((time_axis == 0 || time_axis == 1) && node.integer("batch_axis") == 1 - time_axis,
          "expected 'time_axis' and 'batch_axis' to be 0 and 1, in either order");
  const Expr times = positions(x.dim(time_axis)).unsqueeze({1 - time_axis});
  const Expr lengths = with_rank(b(node.input(1)), 1).unsqueeze({time_axis});
  const Expr sources = b.where(times.with("Less", lengths), lengths - 1 - times, times);
  const Expr entries = positions(x.dim(1 - time_axis)).unsqueeze({time_axis});
  Values pair = {sources, entries};
  for (Value*& each : pair) each = b(each).with("Expand", x.dims(0, 2)).unsqueeze({2});
  return {x.with("GatherND", b.concat({pair[time_axis], pair[1 - time_axis]}, 2))};
}

}  // namespace

void define_rearranging(OpRegistry& ops) {
  add_macro(ops, "DepthToSpace", "T -> T", {"blocksize", {"mode", "DCR"}}, depth_to_space);
  add_macro(ops, "SpaceToDepth", "T -> T", {"blocksize", {"mode", "DCR"}}, space_to_depth);
  add_macro(ops, "CenterCropPad", "T, index -> T", {"axes"}, center_crop_pad);
  add_macro(ops, "EyeLike", "any -> *", {"dtype", {"k", 0}}, eye_like);
  add_macro(ops, "OneHot", "number, number, T -> T", {{"axis", -1}}, one_hot);
  add_macro(ops, "Hardmax", "T:float -> T", {{"axis", -1}}, hardmax);
  add_macro(ops, "ReverseSequence", "T, int64 -> T", {{"batch_axis", 1}, {"time_axis", 0}},
            reverse_sequence);
}

}  // namespace onward::ops
