#include "providers/cpu/compute/elementwise/walk.h"

#include <algorithm>

#include "providers/common/strided_walk.h"

namespace onward::cpu {
namespace {

constexpr double kCyclesPerRow = 20;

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
  team.for_ranges(size_, cycles, [&](int64_t begin, int64_t end) { run_part(begin, end, row); });
}

void Walk::run_part(int64_t begin, int64_t end,
                    FunctionRef<void(const Offsets&, int64_t)> row) const {
  const int64_t length = axes_.back().size;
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
}

}  // namespace onward::cpu
