// ArgMax and ArgMin. As in numpy, a NaN beats every number.

#include <algorithm>
#include <bit>

#include "providers/cpu/compute/elementwise/sort_keys.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// An ArgExtreme sees its input as [outer, length, inner].
template <class Key>
class ArgExtreme {
 public:
  ArgExtreme(const Setup& s, const Simd& simd, int64_t axis)
      : simd_(&simd),
        make_keys_(simd, s.dtype(), s.node.is("ArgMax"), true),
        length_(s.shape()[axis]),
        inner_(product(s.shape(), axis + 1)),
        lines_(s.size() / length_),
        prefers_last_(s.node.flag("select_last_index")) {}

  void operator()(const Call& call) const {
    call.team().for_ranges(
        lines_, 4 + static_cast<double>(length_) / 2, [&](int64_t line, int64_t end) {
          while (line < end) {
            int64_t* y = call.out<int64_t>() + line;
            const int64_t column = line % inner_;
            const int64_t first = (line - column) * length_ + column;
            if (inner_ == 1 && length_ <= kShort) {
              line += search_short_rows(call.in(0), first, end - line, y);
            } else if (inner_ >= 8 || length_ <= kShort) {
              line += search_columns(call.in(0), first, std::min(inner_ - column, end - line), y);
            } else {
              *y = search_line(call.in(0), first);
              ++line;
            }
          }
        });
  }

 private:
  static constexpr int64_t kBlock = 2048;
  static constexpr int64_t kShort = 32;
  static constexpr int64_t kColumns = 256;

  /// Finds each block's best key, and looks for its position only if it is the best so far.
  int64_t search_line(const void* x, int64_t first) const {
    std::array<Key, kBlock> block;
    Key top = 0;
    int64_t best = 0;
    for (int64_t start = 0; start < length_; start += kBlock) {
      const auto count = static_cast<Key>(std::min(kBlock, length_ - start));
      make_keys_(x, first + start * inner_, inner_, count, block.data());
      const Key own = run_wide(*simd_, [=, keys = block.data()] {
        Key largest = std::numeric_limits<Key>::min();
        for (Key i = 0; i < count; ++i) largest = keys[i] > largest ? keys[i] : largest;
        return largest;
      });
      if (start > 0 && (prefers_last_ ? own < top : own <= top)) continue;
      top = own;
      // Counting down turns the first position into the largest.
      const Key flip = prefers_last_ ? 0 : kBlock - 1;
      best = start + (flip ^ run_wide(*simd_, [=, keys = block.data()] {
                        Key found = 0;
                        for (Key i = 0; i < count; ++i)
                          found =
                              std::max<Key>(found, (i ^ flip) & -static_cast<Key>(keys[i] == own));
                        return found;
                      }));
    }
    return best;
  }

  /// Goes down `count` columns side by side. `row(i)` gives the keys of their ith row.
  void compare_rows(FunctionRef<const Key*(int64_t)> row, int64_t count, int64_t* y) const {
    std::array<Key, kColumns> all_tops;
    std::array<Key, kColumns> all_best;
    // Of equal keys the one that is met first stays, so the search starts at the preferred end.
    const Key start = prefers_last_ ? length_ - 1 : 0;
    std::copy_n(row(start), count, all_tops.begin());
    std::fill_n(all_best.begin(), count, start);
    for (int64_t i = 1; i < length_; ++i) {
      const Key position = prefers_last_ ? start - i : i;
      run_wide(*simd_, [=, keys = row(position), tops = all_tops.data(), best = all_best.data()] {
        for (int64_t j = 0; j < count; ++j) {
          best[j] ^= (best[j] ^ position) & (keys[j] > tops[j] ? -1 : 0);
          tops[j] = std::max(tops[j], keys[j]);
        }
      });
    }
    std::copy_n(all_best.begin(), count, y);
  }

  // These two take as many of the `count` lines as they have room for, and return that number.

  int64_t search_columns(const void* x, int64_t first, int64_t count, int64_t* y) const {
    std::array<Key, kColumns> keys;
    count = std::min(count, kColumns);
    const auto row = [&](int64_t i) {
      make_keys_(x, first + i * inner_, 1, count, keys.data());
      return keys.data();
    };
    compare_rows(row, count, y);
    return count;
  }

  int64_t search_short_rows(const void* x, int64_t first, int64_t count, int64_t* y) const {
    std::array<Key, kBlock> keys;
    std::array<Key, kBlock> columns;
    count = std::min({count, kColumns, kBlock / length_ / 16 * 16});
    make_keys_(x, first, 1, count * length_, keys.data());
    simd_->transposers[std::countr_zero(sizeof(Key))](keys.data(), length_, count, length_,
                                                      columns.data(), count);
    compare_rows([&](int64_t i) { return columns.data() + i * count; }, count, y);
    return count;
  }

  const Simd* simd_;
  SortKeys<Key> make_keys_;
  int64_t length_;
  int64_t inner_;
  int64_t lines_;
  bool prefers_last_;
};

Launch arg_extreme(Setup& s, const Simd& simd) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  return visit_sort_key(s.dtype(), s.shape()[axis],
                        [&]<class Key>() -> Launch { return ArgExtreme<Key>(s, simd, axis); });
}

}  // namespace

void add_arg_extremes(KernelTable& table) {
  table.add("ArgMax", native_numbers, arg_extreme);
  table.add("ArgMin", native_numbers, arg_extreme);
}

}  // namespace onward::cpu
