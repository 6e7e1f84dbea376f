#include "providers/cpu/compute/elementwise/walk.h"

#include <algorithm>

#include "base/numbers/visit.h"
#include "providers/common/strided_walk.h"

namespace onward::cpu {
namespace {

constexpr double kCyclesPerRow = 20;
constexpr double kCyclesPerByte = 0.06;
/// Transposing in blocks of this many rows gives threads something to share in one large matrix.
constexpr int64_t kTransposeRows = 64;
constexpr int64_t kMaxShortRow = 256;

}  // namespace

Walk::Walk(const Shape& shape, const std::vector<Ints>& strides) : size_(product(shape)) {
  const StridedWalk merged(shape, strides);
  axes_.resize(merged.sizes.size());
  for (size_t i = 0; i < axes_.size(); ++i) {
    axes_[i].size = merged.sizes[i];
    for (size_t k = 0; k < strides.size(); ++k) axes_[i].strides[k] = merged.strides[k][i];
  }
  // A single element counts as contiguous, so that it takes the plainest path of each kernel.
  if (size_ == 1) axes_[0].strides.fill(1);
}

Walk Walk::broadcasting(const Shape& shape, const std::vector<Shape>& inputs) {
  std::vector<Ints> strides = {strides_of(shape)};
  for (const Shape& input : inputs) strides.push_back(broadcast_strides(input, std::ssize(shape)));
  return {shape, strides};
}

Walk Walk::over_rows() const {
  Walk outer = *this;
  if (size_ > 0) outer.size_ /= axes_.back().size;
  outer.axes_.pop_back();
  if (outer.axes_.empty()) outer.axes_.push_back({1, {}});
  return outer;
}

void Walk::run(Team& team, double cycles_per_element,
               FunctionRef<void(const Offsets&, int64_t)> row) const {
  if (size_ == 0) return;
  const int64_t length = axes_.back().size;
  const double cycles = cycles_per_element + kCyclesPerRow / static_cast<double>(length);
  team.for_ranges(size_, cycles, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kMaxRank + 2> index;
    Offsets offsets{};
    const auto move = [&](size_t axis, int64_t distance) {
      index[axis] += distance;
      for (size_t k = 0; k < kMaxOperands; ++k) offsets[k] += distance * axes_[axis].strides[k];
    };
    for (int64_t axis = std::ssize(axes_) - 1, rest = begin; axis >= 0; --axis) {
      index[axis] = 0;
      if (rest == 0) continue;
      move(axis, rest % axes_[axis].size);
      rest /= axes_[axis].size;
    }
    const size_t last = axes_.size() - 1;
    for (;;) {
      const int64_t count = std::min(length - index[last], end - begin);
      row(offsets, count);
      if ((begin += count) == end) return;
      if (index[last] != 0) move(last, -index[last]);
      size_t axis = last - 1;
      for (; index[axis] + 1 == axes_[axis].size; --axis) move(axis, -index[axis]);
      move(axis, 1);
    }
  });
}

StridedCopy::StridedCopy(DType dtype, const Shape& shape, const Ints& source_strides,
                         const Ints& target_strides, const simd::Kernels& simd)
    : dtype_(dtype), walk_(shape, {source_strides, target_strides}), simd_(&simd) {
  std::vector<Walk::Axis> axes = walk_.axes();
  const Walk::Axis rows = axes.back();
  axes.pop_back();
  if (!axes.empty() && rows.size <= kMaxShortRow) short_rows_ = walk_.over_rows();
  const auto found =
      std::ranges::find_if(axes, [](const auto& axis) { return axis.strides[0] == 1; });
  if (size_of(dtype) != 4 || found == axes.end() || rows.strides[1] != 1 || rows.strides[0] == 0 ||
      rows.size * found->size < 2 * simd.lanes) {
    return;
  }
  const Walk::Axis columns = *found;
  axes.erase(found);
  // The last operand counts rows, so that the final block can be cut short.
  axes.push_back({ceil_div(rows.size, kTransposeRows),
                  {rows.strides[0] * kTransposeRows, kTransposeRows, kTransposeRows}});
  Shape sizes;
  std::vector<Ints> strides(3);
  for (const Walk::Axis& axis : axes) {
    sizes.push_back(axis.size);
    for (size_t k = 0; k < 3; ++k) strides[k].push_back(axis.strides[k]);
  }
  transposition_ = {rows, columns, Walk(sizes, strides)};
}

void StridedCopy::run(Team& team, const void* source, void* target) const {
  if (transposition_) {
    return transpose(team, static_cast<const float*>(source), static_cast<float*>(target));
  }
  const int64_t from_stride = walk_.steps()[0];
  const int64_t to_stride = walk_.steps()[1];
  visit_storage(dtype_, [&]<class T>() {
    const bool is_plain = to_stride == 1 && (from_stride == 0 || from_stride == 1);
    const double cycles = is_plain ? kCyclesPerByte * sizeof(T) : 1.5;
    const auto copy = [&](int64_t from_offset, int64_t to_offset, int64_t count) {
      const T* from = static_cast<const T*>(source) + from_offset;
      T* to = static_cast<T*>(target) + to_offset;
      if (is_plain && from_stride == 1) {
        std::copy_n(from, count, to);
      } else if (is_plain) {
        std::fill_n(to, count, *from);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
      }
    };
    if (!short_rows_) {
      return walk_.run(team, cycles,
                       [&](const auto& at, int64_t count) { copy(at[0], at[1], count); });
    }
    const int64_t length = walk_.axes().back().size;
    const Walk::Offsets steps = short_rows_->steps();
    short_rows_->run(team, 8 + cycles * static_cast<double>(length),
                     [&](const auto& at, int64_t rows) {
                       for (int64_t i = 0; i < rows; ++i)
                         copy(at[0] + i * steps[0], at[1] + i * steps[1], length);
                     });
  });
}

void StridedCopy::transpose(Team& team, const float* source, float* target) const {
  const Transposition& t = *transposition_;
  const Walk::Offsets& steps = t.others.steps();
  const auto block = static_cast<double>(std::min(t.rows.size, kTransposeRows) * t.columns.size);
  t.others.run(team, block / 2, [&](const Walk::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t rows = std::min(kTransposeRows, t.rows.size - (at[2] + i * steps[2]));
      simd_->transpose(source + at[0] + i * steps[0], t.rows.strides[0], rows, t.columns.size,
                       target + at[1] + i * steps[1], t.columns.strides[1]);
    }
  });
}

}  // namespace onward::cpu
