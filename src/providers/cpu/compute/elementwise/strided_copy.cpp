#include "providers/cpu/compute/elementwise/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/numbers/visit.h"

namespace onward::cpu {
namespace {

/// From this size on, a row repays a call of its own.
constexpr int64_t kLongRowBytes = 1024;
/// A block stays in the L1 cache, and is small enough to give threads something to share.
constexpr int64_t kCopyBlockBytes = 16 << 10;
/// A loop along a shorter axis is mostly overhead.
constexpr int64_t kLongAxis = 16;

/// A row of `kBytes` up to twice that is copied as its start and its end, which may overlap.
template <int64_t kBytes>
void copy_short_rows(const std::byte* source, int64_t source_stride, std::byte* target,
                     int64_t target_stride, int64_t bytes, int64_t count) {
  if (bytes == kBytes) {
    _Pragma("GCC unroll 4") for (; count > 0;
                                 --count, source += source_stride, target += target_stride)
        std::memcpy(target, source, kBytes);
  }
  for (; count > 0; --count, source += source_stride, target += target_stride) {
    std::memcpy(target, source, kBytes);
    std::memcpy(target + bytes - kBytes, source + bytes - kBytes, kBytes);
  }
}

}  // namespace

void copy_rows(const void* source, int64_t source_stride, void* target, int64_t target_stride,
               int64_t bytes, int64_t count) {
  constexpr std::array kShortLoops = {copy_short_rows<1>,  copy_short_rows<2>,  copy_short_rows<4>,
                                      copy_short_rows<8>,  copy_short_rows<16>, copy_short_rows<32>,
                                      copy_short_rows<64>, copy_short_rows<128>};
  if (bytes == 0) return;
  const auto* from = static_cast<const std::byte*>(source);
  auto* to = static_cast<std::byte*>(target);
  if (const size_t size = std::bit_width(static_cast<uint64_t>(bytes)) - 1;
      size < kShortLoops.size())
    return kShortLoops[size](from, source_stride, to, target_stride, bytes, count);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * target_stride, from + i * source_stride, bytes);
}

StridedCopy::StridedCopy(DType dtype, const Shape& shape, const Ints& source_strides,
                         const Ints& target_strides, const simd::Kernels& simd)
    : dtype_(dtype), walk_(shape, {source_strides, target_strides}), simd_(&simd) {
  if (dtype == DType::kString || product(shape) == 0) return;
  auto item_bytes = static_cast<int64_t>(size_of(dtype));
  std::vector<Walk::Axis> axes = walk_.axes();
  const Walk::Axis last = axes.back();
  for (Walk::Axis& axis : axes)
    axis.strides = {axis.strides[0] * item_bytes, axis.strides[1] * item_bytes};
  if (last.strides[1] == 1 && last.strides[0] == 0 && last.size >= kLongAxis) return;
  if (last.strides[1] == 1 && last.strides[0] == 1) {
    item_bytes *= last.size;
    axes.pop_back();
    if (axes.empty() || item_bytes >= kLongRowBytes) return;
  }
  blocks_ = blocks_of(std::move(axes), item_bytes);
}

StridedCopy::Blocks StridedCopy::blocks_of(std::vector<Walk::Axis> axes, int64_t item_bytes) {
  const auto last = axes.end() - 1;
  // The copy runs along the innermost long axis, or failing that the longest of the last four.
  auto along = last;
  for (auto axis = last; along->size < kLongAxis && axis != axes.begin() && last - axis < 3;) {
    if ((--axis)->size >= along->size) along = axis;
  }
  // The source is contiguous along `columns`, and the target along the last axis.
  const auto columns = std::find_if(
      axes.begin(), last, [&](const Walk::Axis& axis) { return axis.strides[0] == item_bytes; });
  std::optional<Walk::Axis> across;
  if (columns != last && item_bytes <= 8 &&
      std::has_single_bit(static_cast<uint64_t>(item_bytes)) && last->strides[1] == item_bytes &&
      last->strides[0] != 0 && last->strides[0] % item_bytes == 0 &&
      columns->strides[1] % item_bytes == 0 && last->size * columns->size >= 2 * kLongAxis) {
    along = columns->size > last->size ? columns : last;
    const auto other = along == last ? columns : last;
    across = std::exchange(*other, {1, {}});
  }
  int64_t bytes = item_bytes * (across ? across->size : 1);
  for (auto axis = along + 1; axis != axes.end(); ++axis) bytes *= axis->size;
  const int64_t length = round_up(std::max<int64_t>(kCopyBlockBytes / bytes, 1), 64);
  const Walk::Axis whole = *along;
  *along = {ceil_div(whole.size, length),
            {whole.strides[0] * length, whole.strides[1] * length, length}};
  Shape sizes;
  std::vector<Ints> strides(3);
  for (const Walk::Axis& axis : axes) {
    sizes.push_back(axis.size);
    for (size_t k = 0; k < strides.size(); ++k) strides[k].push_back(axis.strides[k]);
  }
  return {item_bytes, whole, length, across, Walk(sizes, strides)};
}

void StridedCopy::run(Team& team, const void* source, void* target) const {
  if (!blocks_) return copy_long_rows(team, source, target);
  const Blocks& b = *blocks_;
  const Walk::Offsets steps = b.starts.steps();
  const auto items =
      static_cast<double>(std::min(b.length, b.along.size) * (b.across ? b.across->size : 1));
  const double cycles =
      20 + items * (0.5 + kCyclesPerCopiedByte * static_cast<double>(b.item_bytes));
  b.starts.run(team, cycles, [&](const Walk::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      copy_block(static_cast<const std::byte*>(source) + at[0] + i * steps[0],
                 static_cast<std::byte*>(target) + at[1] + i * steps[1],
                 std::min(b.length, b.along.size - at[2] - i * steps[2]));
    }
  });
}

void StridedCopy::copy_block(const std::byte* source, std::byte* target, int64_t count) const {
  const Blocks& b = *blocks_;
  if (!b.across)
    return copy_rows(source, b.along.strides[0], target, b.along.strides[1], b.item_bytes, count);
  const int shift = std::countr_zero(static_cast<uint64_t>(b.item_bytes));
  const bool is_along_rows = b.along.strides[1] == b.item_bytes;
  simd_->transposers[shift](source, (is_along_rows ? b.along : *b.across).strides[0] >> shift,
                            is_along_rows ? count : b.across->size,
                            is_along_rows ? b.across->size : count, target,
                            (is_along_rows ? *b.across : b.along).strides[1] >> shift);
}

void StridedCopy::copy_long_rows(Team& team, const void* source, void* target) const {
  const int64_t from_stride = walk_.steps()[0];
  const int64_t to_stride = walk_.steps()[1];
  visit_storage(dtype_, [&]<class T>() {
    walk_.run(team, kCyclesPerCopiedByte * sizeof(T), [&](const Walk::Offsets& at, int64_t count) {
      const T* from = static_cast<const T*>(source) + at[0];
      T* to = static_cast<T*>(target) + at[1];
      if (to_stride == 1 && from_stride == 1) {
        std::copy_n(from, count, to);
      } else if (to_stride == 1 && from_stride == 0) {
        std::fill_n(to, count, T{*from});
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
      }
    });
  });
}

}  // namespace onward::cpu
