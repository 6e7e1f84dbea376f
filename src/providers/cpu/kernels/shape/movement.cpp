// Operators that rearrange elements by position. They work by element size, on any type.

#include <algorithm>
#include <cstring>

#include "ops/geometry.h"
#include "providers/cpu/compute/elementwise/strided_copy.h"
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

/// Parts describes the tensors that Concat joins or Split makes. Each row of the whole, which
/// starts at their axis, holds a row of each part.
class Parts {
 public:
  Parts(const Setup& s, bool joins) : dtype_(s.dtype()), joins_(joins) {
    const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
    rows_ = product(s.shape(), 0, axis);
    for (size_t i = 0; i < (joins ? s.input_count() : s.output_count()); ++i)
      starts_.push_back(starts_.back() + product(joins ? s.shape(i) : s.out_shape(i), axis));
  }

  int64_t rows() const { return rows_; }

  void operator()(const Call& call) const {
    const int64_t width = starts_.back();
    const auto size = static_cast<int64_t>(size_of(dtype_));
    const double cycles = kCyclesPerCopiedByte * static_cast<double>(size);
    // A block of the whole stays in the L1 cache while each part passes over it.
    const int64_t block = (16 << 10) / (width * size);
    if (block == 0 || rows_ == 1 || dtype_ == DType::kString) {
      return call.team().for_ranges(rows_ * width, cycles,
                                    [&](int64_t at, int64_t end) { copy_range(call, at, end); });
    }
    call.team().for_ranges(rows_, cycles * static_cast<double>(width + 4 * starts_.size()),
                           [&](int64_t row, int64_t end) {
                             for (; row < end; row += block) {
                               for (size_t i = 0; i + 1 < starts_.size(); ++i) {
                                 const int64_t bytes = (starts_[i + 1] - starts_[i]) * size;
                                 const auto [from, to] = places(call, i, row, starts_[i]);
                                 copy_rows(from, joins_ ? bytes : width * size, to,
                                           joins_ ? width * size : bytes, bytes,
                                           std::min(block, end - row));
                               }
                             }
                           });
  }

 private:
  /// Returns where an element of the whole, which is in part `i`, comes from and goes to.
  std::pair<const std::byte*, std::byte*> places(const Call& call, size_t i, int64_t row,
                                                 int64_t column) const {
    const size_t whole = (row * starts_.back() + column) * size_of(dtype_);
    const size_t own =
        (row * (starts_[i + 1] - starts_[i]) + column - starts_[i]) * size_of(dtype_);
    return joins_ ? std::pair(call.in(i) + own, call.out() + whole)
                  : std::pair(call.in(0) + whole, call.out(i) + own);
  }

  void copy_range(const Call& call, int64_t at, int64_t end) const {
    while (at < end) {
      const int64_t column = at % starts_.back();
      const auto next = std::ranges::upper_bound(starts_, column);
      const int64_t count = std::min(*next - column, end - at);
      const auto [from, to] = places(call, next - starts_.begin() - 1, at / starts_.back(), column);
      copy_elements(dtype_, from, to, count);
      at += count;
    }
  }

  DType dtype_;
  bool joins_;
  int64_t rows_;
  /// Holds the column at which each part starts, and then the width of the whole.
  Ints starts_ = {0};
};

Launch concat(Setup& s) {
  const Parts parts(s, true);
  if (parts.rows() == 1) s.allow_append();
  return parts;
}

Launch split(Setup& s) { return Parts(s, false); }

Launch triangle(Setup& s) {
  s.allow_in_place(0);
  require(!s.has(1) || s.size(1) == 1, "expected one number for the diagonal, got shape {}",
          s.has(1) ? s.shape(1) : Shape());
  const int64_t height = s.shape()[s.rank() - 2];
  const int64_t width = s.shape().back();
  return [=, rows = s.size() / width, size = size_of(s.dtype()),
          is_upper = s.node.flag("upper")](const Call& call) {
    const int64_t diagonal =
        call.in(1) != nullptr ? std::clamp(*call.in<int64_t>(1), -height, width) : 0;
    call.team().for_ranges(
        rows, 20 + kCyclesPerCopiedByte * static_cast<double>(width * size),
        [&](int64_t row, int64_t end) {
          for (int64_t line = row % height; row < end;
               ++row, line = line + 1 < height ? line + 1 : 0) {
            const size_t left =
                std::clamp<int64_t>(line + diagonal + (is_upper ? 0 : 1), 0, width) * size;
            const size_t right = width * size - left;
            const size_t kept = row * width * size + (is_upper ? left : 0);
            std::memmove(call.out() + kept, call.in(0) + kept, is_upper ? right : left);
            std::memset(call.out() + row * width * size + (is_upper ? 0 : left), 0,
                        is_upper ? left : right);
          }
        });
  };
}

}  // namespace

void add_movement(KernelTable& table) {
  table.add("Concat", any_type, concat);
  table.add("Expand", any_type, expand);
  table.add("Slice", any_type, slice);
  table.add("Split", any_type, split);
  table.add("Tile", any_type, tile);
  table.add("Transpose", any_type, transpose);
  table.add("Trilu", native_numbers_or_bool, triangle);
}

}  // namespace onward::cpu
