// Operators that rearrange elements by position.

#include "ops/families.h"
#include "ops/geometry.h"

namespace onward::ops {
namespace {

void transpose_shapes(Inference& c) {
  if (c.in(0).shape) return c.set_shape(permute(c.shape(0), permutation_of(c.node, c.rank(0))));
  if (const int64_t rank = std::ssize(c.node.ints("perm")); rank > 0) {
    c.set_shape(permute(unknown_dims(rank), permutation_of(c.node, rank)));
  }
}

void concat_shapes(Inference& c) {
  Dims shape = c.shape(0);
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  for (size_t i = 1; i < c.input_count(); ++i) {
    const Dims& part = c.shape(i);
    bool fits = part.size() == shape.size();
    for (int64_t k = 0; fits && k < c.rank(0); ++k) {
      fits = k == axis || !differ(shape[k], part[k]);
      if (k == axis) shape[k] = shape[k] + part[k];
      if (k != axis && part[k].is_constant()) shape[k] = part[k];
    }
    require(fits, "cannot join shapes {} and {} along axis {}", c.shape(0), part, axis);
  }
  c.set_shape(std::move(shape));
}

void concat_elements(Inference& c) {
  Dims all;
  for (size_t i = 0; i < c.input_count(); ++i) {
    const auto size = c.size(i);
    if (!size) return;
    // What is known of some parts is still worth having. The others could be of either sign.
    Dims part = c.in(i).elements.value_or(Dims());
    while (std::ssize(part) < *size) part.push_back(Dim::unknown() - Dim::unknown());
    all.insert(all.end(), part.begin(), part.end());
  }
  c.out().elements = std::move(all);
}

void split_shapes(Inference& c) {
  Dims shape = c.shape(0);
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  const Dim total = shape[axis];
  const auto count = static_cast<int64_t>(c.output_count());
  Dims sizes;
  if (!c.has(1) || c.size(1) == 0) {
    require(!c.node.has("num_outputs") || c.node.integer("num_outputs") == count,
            "'num_outputs' does not match the node's {} outputs", count);
    const Dim even = total / count * count == total ? total / count : ceil_div(total, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(even);
    if (even * count != total) {
      for (int64_t i = 0; i < count; ++i) sizes[i] = min(even, max(total - even * i, 0));
    }
  } else if (auto given = c.elements(1)) {
    sizes = std::move(*given);
    Dim sum = 0;
    for (const Dim& size : sizes) sum = sum + size;
    const bool overflowed = to_ints(sizes) && !sum.is_constant();
    require(std::ssize(sizes) == count && !differ(sum, total) && !overflowed,
            "cannot split a dimension of {} into {} parts of sizes {}", total, count, sizes);
  }
  for (int64_t i = 0; i < count; ++i) {
    shape[axis] = sizes.empty() ? Dim::unknown() : sizes[i];
    c.set_shape(shape, i);
  }
}

/// Returns the range that Slice takes on each axis; none if the axes or steps are unknown.
std::optional<std::vector<SliceRange>> slice_ranges(const Inference& c) {
  const auto count = c.size(1);
  if (!count) return std::nullopt;
  require(*count <= c.rank(0), "cannot slice {} axes of shape {}", *count, c.shape(0));
  const auto axes = c.has(3) ? c.ints(3) : iota(0, *count);
  const auto steps = c.has(4) ? c.ints(4) : Ints(*count, 1);
  if (!axes || !steps) return std::nullopt;
  require(c.size(2).value_or(*count) == *count && std::ssize(*axes) == *count &&
              std::ssize(*steps) == *count,
          "expected starts, ends, axes and steps to have one length");
  const auto starts = c.elements(1);
  const auto ends = c.elements(2);
  std::vector<SliceRange> ranges;
  for (const Dim& dim : c.shape(0)) ranges.push_back({0, dim, 1});
  int64_t i = 0;
  for (const int64_t axis : resolve_axes(*axes, c.rank(0))) {
    ranges[axis] = starts && ends
                       ? slice_range(c.shape(0)[axis], (*starts)[i], (*ends)[i], (*steps)[i])
                       : SliceRange{Dim::unknown(), Dim::unknown(), 1};
    ++i;
  }
  return ranges;
}

void slice_shapes(Inference& c) {
  const auto ranges = slice_ranges(c);
  if (!ranges) return c.set_shape(unknown_dims(c.rank(0)));
  Dims shape;
  for (const SliceRange& range : *ranges) shape.push_back(range.count);
  c.set_shape(std::move(shape));
}

void slice_elements(Inference& c) {
  const auto& elements = c.in(0).elements;
  if (!elements || c.rank(0) != 1) return;
  const SliceRange range = slice_ranges(c).value()[0];
  if (!range.start.is_constant()) return;
  Dims& taken = c.out().elements.emplace();
  for (int64_t i = 0; i < range.count.value(); ++i) {
    taken.push_back((*elements)[range.start.value() + i * range.step]);
  }
}

void pad_shapes(Inference& c) {
  const int mode = c.node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  require(!c.has(2) || c.size(2).value_or(1) <= 1, "expected the constant to be one number");
  const auto axes = c.has(3) ? c.ints(3) : iota(0, c.rank(0));
  const auto pads = c.elements(1);
  if (!axes || !pads) return c.set_shape(unknown_dims(c.rank(0)));
  require(pads->size() == 2 * axes->size(), "expected {} pads, got {}", 2 * axes->size(), *pads);
  Dims shape = c.shape(0);
  size_t i = 0;
  for (const int64_t axis : resolve_axes(*axes, c.rank(0))) {
    const Dim& before = (*pads)[i];
    const Dim& after = (*pads)[axes->size() + i++];
    const Dim kept = shape[axis] + min(before, 0) + min(after, 0);
    shape[axis] = shape[axis] + before + after;
    require(mode == 0 || shape[axis] == 0 || !(kept * -1).is_nonnegative(),
            "nothing is left of axis {} to pad with", axis);
  }
  c.set_shape(std::move(shape));
}

void tile_shapes(Inference& c) {
  const auto repeats = c.elements(1);
  if (!repeats) return c.set_shape(unknown_dims(c.rank(0)));
  require(std::ssize(*repeats) == c.rank(0), "expected {} repeats, got {}", c.rank(0), *repeats);
  Dims shape = c.shape(0);
  for (size_t i = 0; i < shape.size(); ++i) {
    require(!((*repeats)[i] * -1 - 1).is_nonnegative(), "a repeat is negative in {}", *repeats);
    shape[i] = shape[i] * (*repeats)[i];
  }
  c.set_shape(std::move(shape));
}

Values decompose_trilu(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr diagonal = positions(x.dim(-1)) - positions(x.dim(-2)).unsqueeze({1});
  const Expr k = node.input(1) ? b(node.input(1)).reshape({}) : b.integer(0);
  const Expr kept = diagonal.with(node.flag("upper") ? "GreaterOrEqual" : "LessOrEqual", k);
  const Expr zero = x->dtype() == DType::kString ? b.constant({DType::kString, {}}) : x.like(0);
  return {b.where(kept, x, zero)};
}

}  // namespace

void define_movement(OpRegistry& ops) {
  ops.add({.name = "Transpose",
           .signature = "T -> T",
           .attributes = {"perm"},
           .traits = kAnyRank,
           .shapes = transpose_shapes});
  ops.add({.name = "Concat",
           .since = 11,
           .signature = "T... -> T",
           .attributes = {"axis"},
           .shapes = concat_shapes,
           .elements = concat_elements});
  ops.add({.name = "Split",
           .since = 18,
           .signature = "T, #int64? -> T...",
           .attributes = {{"axis", 0}, "num_outputs"},
           .shapes = split_shapes});
  ops.add({.name = "Slice",
           .since = 11,
           .signature = "T, #index, #index, #index?, #index? -> T",
           .shapes = slice_shapes,
           .elements = slice_elements});
  ops.add({.name = "Pad",
           .since = 11,
           .signature = "T, #int64, T?, #index? -> T",
           .attributes = {{"mode", "constant"}},
           .shapes = pad_shapes});
  ops.add({.name = "Tile", .since = 6, .signature = "T, #int64 -> T", .shapes = tile_shapes});
  ops.add({.name = "Trilu",
           .since = 14,
           .signature = "T, int64? -> T",
           .attributes = {{"upper", 1}},
           .shapes =
               [](Inference& c) {
                 require(c.rank(0) >= 2, "expected a matrix, got shape {}", c.shape(0));
                 same_shape(c);
               },
           .decompose = decompose_trilu});
  add_macro(ops, "DynamicSlice", "T, index, index, index? -> T", {},
            [](Builder& b, const Node& node) -> Values { return {b.op("Slice", node.inputs())}; });
}

}  // namespace onward::ops
