// Operators that rearrange elements, by position or by index.

#include "ops/geometry.h"
#include "providers/common/resizing.h"
#include "providers/common/strided_walk.h"
#include "providers/dml/kernels/table.h"

namespace onward::dml {
namespace {

using enum OperatorType;

/// Fills the output, which is taken to have this shape.
void read_strided(Task& t, const Shape& shape, const Ints& strides) {
  const StridedWalk walk(shape, {strides});
  t.description.add<kIdentity>(raw(t.input(0, walk.sizes, walk.strides[0])),
                               raw(t.output(0, walk.sizes)), nullptr);
}

void transpose(Task& t) {
  read_strided(t, t.s.out_shape(),
               permute(strides_of(t.s.shape()), ops::permutation_of(t.node, t.s.rank())));
}

void expand(Task& t) {
  const Shape shape = t.s.out_shape();
  read_strided(t, shape, broadcast_strides(t.s.shape(), std::ssize(shape)));
}

/// Along each axis, Tile repeats the whole, and Resize each element.
void repeat(Task& t) {
  const Shape original = t.s.shape();
  const Ints steps = strides_of(original);
  Shape shape;
  Ints strides;
  for (size_t i = 0; i < original.size(); ++i) {
    shape.insert(shape.end(), {t.s.out_shape()[i] / original[i], original[i]});
    strides.insert(strides.end(), {0, steps[i]});
    if (t.node.is("Tile")) continue;
    std::swap(shape[2 * i], shape[2 * i + 1]);
    std::swap(strides[2 * i], strides[2 * i + 1]);
  }
  read_strided(t, shape, strides);
}

void upsample(Task& t) {
  for (const Resizing::Pass& pass : Resizing(t.s).passes) {
    for (int64_t i = 0; i < pass.output; ++i) {
      if (pass.output % pass.input != 0 || pass.sources[i] != i / (pass.output / pass.input))
        throw Inexpressible();
    }
  }
  repeat(t);
}

bool is_upsampling(const Node& node) {
  const Tensor* scales = node.input(2) != nullptr ? node.input(2)->constant() : nullptr;
  const std::string& mode = node.string("coordinate_transformation_mode");
  const bool repeats = node.string("nearest_mode") == "floor"
                           ? mode == "asymmetric"
                           : mode == "half_pixel" && node.string("nearest_mode") != "ceil";
  return node.string("mode") == "nearest" && repeats && scales != nullptr && scales->size() > 0 &&
         std::ranges::all_of(scales->to_doubles(), [](double x) { return x == std::floor(x); });
}

void slice(Task& t) {
  Shape shape = t.s.shape();
  Shape counts = t.s.out_shape();
  auto [start, strides] =
      ops::strided_slice(shape, t.s.ints(1), t.s.ints(2), t.s.ints(3), t.s.ints(4));
  // A last axis of one lets a scalar be treated like the rest.
  if (shape.empty()) shape = counts = strides = {1};
  const Operand y = raw(t.output(0, counts));
  const Ints packed = strides_of(shape);
  Ints offsets(y.sizes.size());
  Ints windows = y.sizes;
  Ints steps(y.sizes.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (counts[axis] > 1) steps[axis] = strides[axis] / packed[axis];
    windows[axis] = (counts[axis] - 1) * std::abs(steps[axis]) + 1;
    offsets[axis] = start / packed[axis] % shape[axis] - (steps[axis] < 0 ? windows[axis] - 1 : 0);
  }
  t.description.add<kSlice>(raw(t.input(0, shape)), y, std::ssize(steps), offsets, windows,
                            Description::Signed{steps});
}

/// DirectML has no empty tensors, so those parts are left out.
void concat_or_split(Task& t) {
  const bool joins = t.node.is("Concat");
  const int64_t axis = resolve_axis(t.node.integer("axis"), t.s.rank());
  const auto flat = [&](const Shape& shape) {
    return Shape{product(shape, 0, axis), product(shape, axis)};
  };
  std::vector<Operand> parts;
  for (size_t i = 0; i < (joins ? t.s.input_count() : t.s.output_count()); ++i) {
    const Operand part =
        joins ? t.input(i, flat(t.s.shape(i))) : t.output(i, flat(t.s.out_shape(i)));
    if (product(part.sizes) > 0) parts.push_back(raw(part));
  }
  if (joins) {
    t.description.add<kJoin>(std::ssize(parts), parts, raw(t.output(0, flat(t.s.out_shape()))),
                             int64_t{1});
  } else {
    t.description.add<kSplit>(raw(t.input(0, flat(t.s.shape()))), std::ssize(parts), parts,
                              int64_t{1});
  }
}

std::optional<double> filler_of(const Node& pad) {
  return pad.input(2) != nullptr ? pad.input(2)->scalar() : 0.0;
}

void pad(Task& t) {
  const Shape shape = t.s.shape();
  const auto mode =
      static_cast<PaddingMode>(t.node.choice("mode", {"constant", "edge", "reflect"}));
  const Ints axes = t.s.has(3) ? resolve_axes(t.s.ints(3), t.s.rank()) : iota(0, t.s.rank());
  const Ints pads = t.s.ints(1);
  Ints starts(shape.size());
  Ints ends(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    starts[axes[i]] = pads[i];
    ends[axes[i]] = pads[axes.size() + i];
    if (mode == PaddingMode::kReflection &&
        std::max(pads[i], pads[axes.size() + i]) >= shape[axes[i]])
      throw Inexpressible();
  }
  t.description.add<kPadding>(t.input(0, shape), t.output(0, t.s.out_shape()), mode,
                              static_cast<float>(filler_of(t.node).value()), t.s.rank(), starts,
                              ends);
}

/// The filler is given as a float.
bool is_plain_pad(const Node& node) {
  const std::optional<double> filler = filler_of(node);
  return node.input(0)->rank() > 0 && node.string("mode") != "wrap" && filler &&
         *filler == static_cast<float>(*filler) && size_of(node.input(0)->dtype()) < 8;
}

/// Of 64-bit indices it reads the low halves, which every device can. The whole ones are watched.
Operand indices(Task& t, const Shape& sizes, const Shape& indexed) {
  if (std::ranges::max(indexed) > INT32_MAX) throw Inexpressible();
  t.indexed = indexed;
  Operand operand = t.input(1, sizes, strides_of(sizes));
  for (int64_t& stride : operand.strides)
    stride *= static_cast<int64_t>(size_of(operand.dtype) / 4);
  operand.dtype = DType::kInt32;
  return operand;
}

void gather(Task& t) {
  const Shape shape = t.s.shape();
  const int64_t axis = resolve_axis(t.node.integer("axis"), t.s.rank());
  const Operand x =
      raw(t.input(0, {product(shape, 0, axis), shape[axis], product(shape, axis + 1)}));
  Shape list(x.sizes.size(), 1);
  list.back() = t.s.size(1);
  t.description.add<kGather>(x, indices(t, list, {shape[axis]}),
                             raw(t.output(0, {x.sizes[0], list.back(), x.sizes[2]})), int64_t{1},
                             int64_t{1});
}

/// Off the axis, DirectML wants the data and the indices to have the same sizes.
void by_elements(Task& t) {
  const int64_t axis = resolve_axis(t.node.integer("axis"), t.s.rank());
  const Shape sizes = t.s.shape(1);
  Shape used = sizes;
  used[axis] = t.s.shape()[axis];
  const Operand x = raw(t.input(0, used, strides_of(t.s.shape())));
  Operand places = indices(t, sizes, {used[axis]});
  if (x.sizes.size() > sizes.size()) places.sizes.push_back(2), places.strides.push_back(0);
  if (t.node.is("GatherElements")) {
    t.description.add<kGatherElements>(x, places, raw(t.output(0, sizes)), axis);
    return;
  }
  if (used != t.s.shape()) throw Inexpressible();
  t.description.add<kScatter>(x, places, raw(t.input(2, sizes)), raw(t.output(0, used)), axis);
}

/// All three tensors must have one rank, so the smaller get leading axes of one.
void gather_slices(Task& t) {
  const Shape shape = t.s.shape();
  const int64_t first = t.node.integer("batch_dims");
  const int64_t depth = t.s.shape(1).back();
  const Shape indexed(shape.begin() + first, shape.begin() + first + depth);
  const int64_t batch = product(shape, 0, first);
  const int64_t count = t.s.size(1) / batch / depth;
  Shape sizes = indexed;
  sizes.insert(sizes.begin(), batch);
  sizes.push_back(product(shape, first + depth));
  const Operand x = raw(t.input(0, sizes));
  Shape list = {batch, count, depth};
  list.insert(list.begin(), x.sizes.size() - list.size(), 1);
  Operand y = raw(t.output(0, {batch, count, sizes.back()}));
  y.sizes.insert(y.sizes.begin(), depth - 1, 1);
  t.description.add<kGatherSlices>(x, indices(t, list, indexed), y, std::ssize(x.sizes), int64_t{3},
                                   int64_t{1});
}

}  // namespace

void add_movement(OperatorTable& table) {
  table.add("Transpose", kRaw, transpose);
  table.add("Expand", kRaw, expand);
  table.add("Tile", kRaw, repeat);
  table.add("Resize", kRaw, upsample, is_upsampling);
  table.add("Slice", kRaw, slice);
  table.add("Concat", kRaw, concat_or_split);
  table.add("Split", kRaw, concat_or_split);
  table.add("Pad", kNumbers | kBools, pad, is_plain_pad);
  table.add("Gather", kRaw, gather);
  table.add("GatherElements", kRaw, by_elements);
  table.add("GatherND", kRaw, gather_slices);
  table.add("ScatterElements", kRaw, by_elements,
            [](const Node& node) { return node.string("reduction") == "none"; });
}

}  // namespace onward::dml
