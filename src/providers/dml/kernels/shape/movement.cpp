// Operators that rearrange elements by position. A Resize that only repeats pixels is one of them.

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
}

}  // namespace onward::dml
