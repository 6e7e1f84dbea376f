// Pad, on elements of any type.

#include <algorithm>

#include "providers/cpu/compute/elementwise/strided_copy.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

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

/// A PadSegment is neighbouring elements of a row of the result, which are copied or filled
/// together.
struct PadSegment {
  /// This is -1 for the constant.
  int64_t source;
  int64_t count;
};

std::vector<PadSegment> segments_of(const Ints& sources, int64_t block) {
  std::vector<PadSegment> segments;
  for (size_t i = 0; i < sources.size(); ++i) {
    const bool continues =
        i > 0 && (sources[i - 1] < 0 ? sources[i] < 0 : sources[i] == sources[i - 1] + 1);
    if (!continues) segments.push_back({sources[i] < 0 ? -1 : sources[i] * block, 0});
    segments.back().count += block;
  }
  return segments;
}

/// A Padding cuts the result into rows, which start at the last axis that is really padded.
struct Padding {
  /// These describe the axes before the rows.
  Shape shape;
  Ints input_strides;
  std::vector<Ints> sources;

  std::vector<PadSegment> segments;
  int64_t row_size;

  template <class T>
  void fill_rows(int64_t row, int64_t end, const T* input, const T& constant, T* output) const {
    Ints index(shape.size());
    for (int64_t axis = std::ssize(shape) - 1, rest = row; axis >= 0; rest /= shape[axis--])
      index[axis] = rest % shape[axis];
    for (T* target = output + row * row_size; row < end; ++row, next_index(index, shape)) {
      int64_t start = 0;
      bool is_blank = false;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t source = sources[axis][index[axis]];
        is_blank |= source < 0;
        start += source * input_strides[axis];
      }
      if (is_blank) {
        target = std::fill_n(target, row_size, constant);
        continue;
      }
      for (const auto [source, count] : segments) {
        if (count == 1) {
          *target++ = source < 0 ? constant : input[start + source];
        } else {
          target = source < 0 ? std::fill_n(target, count, constant)
                              : std::copy_n(input + start + source, count, target);
        }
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
  const int64_t block = product(input, static_cast<int64_t>(count));
  padding.input_strides = strides_of(input);
  padding.shape.resize(count);
  for (size_t i = 0; i < count; ++i) {
    padding.sources.push_back(pad_sources(mode, input[i], before[i], after[i], padding.shape[i]));
  }
  padding.segments = segments_of(padding.sources.back(), block);
  padding.row_size = padding.shape.back() * block;
  padding.sources.pop_back();
  padding.shape.pop_back();
  return padding;
}

Launch pad(Setup& s) {
  const bool has_constant = s.has(2) && s.size(2) == 1;
  // GroupQueryAttention pads its cache by nothing, if that has room already.
  const bool is_copy = std::ranges::all_of(s.ints(1), std::logical_not());
  if (is_copy) {
    s.allow_in_place(0);
    s.write_only_spare_parts();
  }
  return visit_storage(s.dtype(), [&]<class T>() -> Launch {
    return [has_constant, is_copy, padding = padding_of(s)](const Call& call) {
      if (is_copy && call.in(0) == call.out()) return;
      const T constant = has_constant ? *call.in<T>(2) : T{};
      const double cycles =
          40 + kCyclesPerCopiedByte * static_cast<double>(padding.row_size * sizeof(T));
      call.team().for_ranges(product(padding.shape), cycles, [&](int64_t row, int64_t end) {
        padding.fill_rows(row, end, call.in<T>(0), constant, call.out<T>());
      });
    };
  });
}

}  // namespace

void add_padding(KernelTable& table) { table.add("Pad", any_type, pad); }

}  // namespace onward::cpu
