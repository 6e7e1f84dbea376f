// Operators that rearrange elements by position. They work by element size, on any type.

#include <algorithm>

#include "ops/geometry.h"
#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Fills the output, seen as `shape`, from the input at these strides.
Launch read_strided(Setup& s, const Simd& simd, const Shape& shape, const Ints& strides,
                    int64_t offset = 0) {
  return [copy = StridedCopy(s.dtype(), shape, strides, strides_of(shape), simd),
          skip = offset * size_of(s.dtype())](const Call& call) {
    copy.run(call.team(), call.in(0) + skip, call.out());
  };
}

Launch transpose(Setup& s, const Simd& simd) {
  const Ints permutation = ops::permutation_of(s.node, s.rank());
  return read_strided(s, simd, s.out_shape(), permute(strides_of(s.shape()), permutation));
}

Launch expand(Setup& s, const Simd& simd) {
  const Shape shape = s.out_shape();
  return read_strided(s, simd, shape, broadcast_strides(s.shape(), std::ssize(shape)));
}

Launch tile(Setup& s, const Simd& simd) {
  const Shape input = s.shape();
  const Ints input_strides = strides_of(input);
  const Ints repeats = s.ints(1);
  Shape shape;
  Ints strides;
  for (size_t i = 0; i < input.size(); ++i) {
    shape.insert(shape.end(), {repeats[i], input[i]});
    strides.insert(strides.end(), {0, input_strides[i]});
  }
  return read_strided(s, simd, shape, strides);
}

Launch slice(Setup& s, const Simd& simd) {
  const auto [offset, strides] =
      ops::strided_slice(s.shape(), s.ints(1), s.ints(2), s.ints(3), s.ints(4));
  return read_strided(s, simd, s.out_shape(), strides, offset);
}

/// A Part is one of the tensors that Concat joins or Split makes, and where it lies in the whole.
struct Part {
  StridedCopy copy;
  size_t offset;
};

std::vector<Part> parts_of(Setup& s, const Simd& simd, bool joins) {
  const Ints whole = strides_of(joins ? s.out_shape() : s.shape());
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  std::vector<Part> parts;
  size_t offset = 0;
  for (size_t i = 0; i < (joins ? s.input_count() : s.output_count()); ++i) {
    const Shape shape = joins ? s.shape(i) : s.out_shape(i);
    const Ints own = strides_of(shape);
    parts.push_back({{s.dtype(), shape, joins ? own : whole, joins ? whole : own, simd}, offset});
    offset += shape[axis] * whole[axis] * size_of(s.dtype());
  }
  return parts;
}

Launch concat(Setup& s, const Simd& simd) {
  if (product(s.shape(), 0, resolve_axis(s.node.integer("axis"), s.rank())) == 1) s.allow_append();
  return [parts = parts_of(s, simd, true)](const Call& call) {
    for (size_t i = 0; i < parts.size(); ++i) {
      std::byte* target = call.out() + parts[i].offset;
      if (call.in(i) != target) parts[i].copy.run(call.team(), call.in(i), target);
    }
  };
}

Launch split(Setup& s, const Simd& simd) {
  return [parts = parts_of(s, simd, false)](const Call& call) {
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].copy.run(call.team(), call.in(0) + parts[i].offset, call.out(i));
    }
  };
}

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

/// Returns for each output position on an axis, the input position that it takes, or -1 for the
/// constant. Negative pads crop first.
Ints pad_sources(PadMode mode, int64_t size, int64_t before, int64_t after, int64_t length) {
  const int64_t cropped = std::max<int64_t>(-std::max(before, -size), 0);
  const int64_t kept = std::max<int64_t>(size - cropped + std::clamp<int64_t>(after, -size, 0), 0);
  const auto modulo = [](int64_t a, int64_t b) { return (a % b + b) % b; };
  Ints sources(length);
  for (int64_t i = 0; i < length; ++i) {
    int64_t at = i - std::max<int64_t>(before, 0);
    if (mode == PadMode::kEdge) at = std::clamp<int64_t>(at, 0, kept - 1);
    if (mode == PadMode::kWrap) at = modulo(at, kept);
    if (mode == PadMode::kReflect) {
      const int64_t period = std::max<int64_t>(2 * (kept - 1), 1);
      at = std::min(modulo(at, period), period - modulo(at, period));
    }
    sources[i] = at >= 0 && at < kept ? at + cropped : -1;
  }
  return sources;
}

/// A Padding holds the axes up to the last one that is really padded. The axes after it move as
/// blocks.
struct Padding {
  Shape shape;
  Ints input_strides;
  std::vector<Ints> sources;
  int64_t block = 1;

  template <class T>
  void fill_row(int64_t row, const T* input, const T& constant, T* output) const {
    const int64_t last = std::ssize(shape) - 1;
    const int64_t length = shape[last];
    T* target = output + row * length * block;
    for (int64_t axis = last - 1; axis >= 0; row /= shape[axis--]) {
      const int64_t source = sources[axis][row % shape[axis]];
      if (source < 0) return void(std::fill_n(target, length * block, constant));
      input += source * input_strides[axis];
    }
    const Ints& from = sources[last];
    for (int64_t i = 0, end = 1; i < length; i = end++) {
      while (end < length && from[end] == (from[i] < 0 ? -1 : from[i] + end - i)) ++end;
      if (from[i] < 0) {
        std::fill_n(target + i * block, (end - i) * block, constant);
      } else {
        std::copy_n(input + from[i] * block, (end - i) * block, target + i * block);
      }
    }
  }
};

Padding padding_of(const Setup& s) {
  const auto mode =
      static_cast<PadMode>(s.node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Ints axes = s.has(3) ? resolve_axes(s.ints(3), s.rank()) : iota(0, s.rank());
  const Ints pads = s.ints(1);
  // A leading axis of one lets a scalar be treated like the rest.
  Shape input = s.shape();
  Padding padding{s.out_shape(), {}, {}};
  input.insert(input.begin(), 1);
  padding.shape.insert(padding.shape.begin(), 1);
  Ints before(input.size());
  Ints after(input.size());
  size_t count = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i] + 1] = pads[i];
    after[axes[i] + 1] = pads[axes.size() + i];
    if (pads[i] != 0 || pads[axes.size() + i] != 0) count = std::max<size_t>(count, axes[i] + 2);
  }
  padding.block = product(input, static_cast<int64_t>(count));
  padding.input_strides = strides_of(input);
  padding.shape.resize(count);
  for (size_t i = 0; i < count; ++i) {
    padding.sources.push_back(pad_sources(mode, input[i], before[i], after[i], padding.shape[i]));
  }
  return padding;
}

Launch pad(Setup& s) {
  const bool has_constant = s.has(2) && s.size(2) == 1;
  return visit_storage(s.dtype(), [&]<class T>() -> Launch {
    return [has_constant, padding = padding_of(s)](const Call& call) {
      const T constant = has_constant ? *call.in<T>(2) : T{};
      const int64_t length = padding.shape.back();
      call.team().for_ranges(product(padding.shape) / length,
                             30 + static_cast<double>(length * (4 + padding.block)) / 4,
                             [&](int64_t row, int64_t end) {
                               for (; row < end; ++row) {
                                 padding.fill_row(row, call.in<T>(0), constant, call.out<T>());
                               }
                             });
    };
  });
}

}  // namespace

void add_movement(KernelTable& table) {
  table.add("Concat", any_type, concat);
  table.add("Expand", any_type, expand);
  table.add("Pad", any_type, pad);
  table.add("Slice", any_type, slice);
  table.add("Split", any_type, split);
  table.add("Tile", any_type, tile);
  table.add("Transpose", any_type, transpose);
}

}  // namespace onward::cpu
