// Operators that rearrange elements by position.

#include <numeric>

#include "ops/geometry.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/kernels/table.h"

namespace onward::gpu {
namespace {

/// A View is part of an array.
struct View {
  Array array;
  Ints strides;
  int64_t start = 0;
};

/// Where both sides' runs are whole words, it moves those.
Launch copy(const Gpu& gpu, const Shape& shape, const View& from, const View& to) {
  StridedWalk walk(shape, {from.strides, to.strides});
  int64_t run = std::gcd(std::gcd(from.start, to.start), std::gcd(from.array.size, to.array.size));
  for (const Ints& strides : walk.strides) {
    run = strides.back() == 1 ? std::gcd(run, walk.sizes.back()) : 1;
    for (size_t axis = 0; axis + 1 < strides.size(); ++axis) run = std::gcd(run, strides[axis]);
  }
  const DType word = to.array.in_words(run).dtype;
  const auto in_word = static_cast<int64_t>(size_of(word) / size_of(to.array.dtype));
  walk.sizes.back() /= in_word;
  for (Ints& strides : walk.strides) {
    for (size_t axis = 0; axis + 1 < strides.size(); ++axis) strides[axis] /= in_word;
  }
  return gpu.task("copy")
      .reads("x", from.array.as(word))
      .writes("y", to.array.as(word))
      .indices("sizes", walk.sizes)
      .indices("x_strides", walk.strides[0])
      .indices("y_strides", walk.strides[1])
      .index("x_start", from.start / in_word)
      .index("y_start", to.start / in_word)
      .for_each(product(shape) / in_word, R"(
        set_y(y_start + OFFSET(i, sizes, y_strides), x(x_start + OFFSET(i, sizes, x_strides)));
      )");
}

/// Fills the output, which is taken to have this shape.
Launch read_strided(Setup& s, const Gpu& gpu, const Shape& shape, Ints strides, int64_t start = 0) {
  return copy(gpu, shape, {input(s), std::move(strides), start}, {output(s), strides_of(shape)});
}

Launch transpose(Setup& s, const Gpu& gpu) {
  return read_strided(s, gpu, s.out_shape(),
                      permute(strides_of(s.shape()), ops::permutation_of(s.node, s.rank())));
}

Launch expand(Setup& s, const Gpu& gpu) {
  const Shape shape = s.out_shape();
  return read_strided(s, gpu, shape, broadcast_strides(s.shape(), std::ssize(shape)));
}

Launch tile(Setup& s, const Gpu& gpu) {
  const Shape original = s.shape();
  const Ints steps = strides_of(original);
  const Ints repeats = s.ints(1);
  Shape shape;
  Ints strides;
  for (size_t i = 0; i < original.size(); ++i) {
    shape.insert(shape.end(), {repeats[i], original[i]});
    strides.insert(strides.end(), {0, steps[i]});
  }
  return read_strided(s, gpu, shape, strides);
}

Launch slice(Setup& s, const Gpu& gpu) {
  const auto [start, strides] =
      ops::strided_slice(s.shape(), s.ints(1), s.ints(2), s.ints(3), s.ints(4));
  return read_strided(s, gpu, s.out_shape(), strides, start);
}

Launch concat_or_split(Setup& s, const Gpu& gpu) {
  const bool joins = s.node.is("Concat");
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  View whole = {joins ? output(s) : input(s), strides_of(joins ? s.out_shape() : s.shape())};
  std::vector<Launch> copies;
  for (size_t i = 0; i < (joins ? s.input_count() : s.output_count()); ++i) {
    const Shape shape = joins ? s.shape(i) : s.out_shape(i);
    const View part = {joins ? input(s, i) : output(s, i), strides_of(shape)};
    copies.push_back(joins ? copy(gpu, shape, part, whole) : copy(gpu, shape, whole, part));
    whole.start += shape[axis] * whole.strides[axis];
  }
  return in_order(std::move(copies));
}

/// Negative pads crop first.
Launch pad(Setup& s, const Gpu& gpu) {
  const Ints axes = s.has(3) ? resolve_axes(s.ints(3), s.rank()) : iota(0, s.rank());
  const Ints pads = s.ints(1);
  // A last axis of one lets a scalar be treated like the rest.
  Shape kept = s.shape();
  Shape sizes = s.out_shape();
  kept.push_back(1);
  sizes.push_back(1);
  const Ints strides = strides_of(kept);
  Ints before(kept.size());
  int64_t start = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t& size = kept[axes[i]];
    const int64_t cropped = -std::clamp<int64_t>(pads[i], -size, 0);
    start += cropped * strides[axes[i]];
    before[axes[i]] = std::max<int64_t>(pads[i], 0);
    size =
        std::max<int64_t>(size - cropped + std::clamp<int64_t>(pads[axes.size() + i], -size, 0), 0);
  }
  Task task = gpu.task("pad");
  const bool has_constant = s.has(2) && s.size(2) == 1;
  if (has_constant) task.reads("filler", input(s, 2).raw());
  return task.reads("x", input(s).raw())
      .writes("y", output(s).raw())
      .define("FILLER", has_constant ? "filler(0)" : "0")
      .define("MODE", s.node.choice("mode", {"constant", "reflect", "edge", "wrap"}))
      .indices("sizes", sizes)
      .indices("kept", kept)
      .indices("before", before)
      .indices("strides", strides)
      .index("start", start)
      .for_each(s.out_size(), R"(
        idx offset = start;
        idx rest = i;
        int is_inside = 1;
        for (int axis = COUNT(sizes) - 1; axis >= 0; rest /= sizes[axis--]) {
          idx at = rest % sizes[axis] - before[axis];
          const idx period = MODE == 1 ? MAX(2 * kept[axis] - 2, 1) : kept[axis];
          if (MODE == 1 || MODE == 3) at = (at % period + period) % period;
          if (MODE == 1) at = MIN(at, period - at);
          if (MODE == 2) at = MAX(MIN(at, kept[axis] - 1), 0);
          is_inside &= at >= 0 && at < kept[axis];
          offset += is_inside ? at * strides[axis] : 0;
        }
        set_y(i, is_inside ? x(offset) : FILLER);
      )");
}

}  // namespace

void add_movement(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("Concat", kMoves, concat_or_split);
  table.add("Expand", kMoves, expand);
  table.add("Pad", kMoves, pad);
  table.add("Slice", kMoves, slice);
  table.add("Split", kMoves, concat_or_split);
  table.add("Tile", kMoves, tile);
  table.add("Transpose", kMoves, transpose);
}

}  // namespace onward::gpu
