// Numbers of any type as integers in the same order, which compare without special cases.
#pragma once

#include <bit>
#include <limits>

#include "base/numbers/visit.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"

namespace onward::cpu {

/// SortKeys makes keys of type `Key` from a tensor's elements. The number that is wanted most gets
/// the largest key.
template <class Key>
class SortKeys {
 public:
  /// `Key` must be as wide as `dtype`. NaN counts as above every number, unless `nan_wins` makes it
  /// the most wanted either way.
  SortKeys(const simd::Kernels& simd, DType dtype, bool wants_largest, bool nan_wins)
      : simd_(&simd),
        flip_(wants_largest ? 0 : ~Key{0}),
        nan_(nan_wins ? kHighest : kHighest ^ flip_),
        make_(visit_number(dtype, []<class T>() { return &SortKeys::make<T>; })) {}

  /// Makes the keys of `count` elements, which lie `stride` apart from element `first` on.
  void operator()(const void* x, int64_t first, int64_t stride, int64_t count, Key* keys) const {
    (this->*make_)(x, first, stride, count, keys);
  }

 private:
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  template <class T>
  void make(const void* elements, int64_t first, int64_t stride, int64_t count, Key* keys) const {
    if constexpr (sizeof(T) <= sizeof(Key)) {
      const auto key_of = [flip = flip_, nan = nan_](T x) -> Key {
        if constexpr (std::is_floating_point_v<T>) {
          using Float = std::conditional_t<sizeof(Key) == sizeof(float), float, double>;
          const auto bits =
              std::bit_cast<Key>(static_cast<Float>(x) + 0);  // The sum turns -0 into 0.
          constexpr auto kInfinite = std::bit_cast<Key>(std::numeric_limits<Float>::infinity());
          const Key key = bits ^ (bits >> (8 * sizeof(Key) - 1) & kHighest) ^ flip;
          return key ^ ((key ^ nan) & -static_cast<Key>((bits & kHighest) > kInfinite));
        } else {
          return static_cast<Key>(x) ^
                 (std::is_unsigned_v<T> && sizeof(T) == sizeof(Key) ? ~kHighest : 0) ^ flip;
        }
      };
      const T* x = static_cast<const T*>(elements) + first;
      if (stride == 1) {
        return run_wide < sizeof(T) == sizeof(Key) ? sizeof(T)
                                                   : 0 > (*simd_, [=] {
                                                       for (int64_t i = 0; i < count; ++i)
                                                         keys[i] = key_of(x[i]);
                                                     });
      }
      for (int64_t i = 0; i < count; ++i) keys[i] = key_of(x[i * stride]);
    }
  }

  const simd::Kernels* simd_;
  Key flip_;
  Key nan_;
  void (SortKeys::*make_)(const void*, int64_t, int64_t, int64_t, Key*) const;
};

/// Calls `f.operator()<Key>()` with a type that holds both the keys and the positions on an axis.
template <class F>
decltype(auto) visit_sort_key(DType dtype, int64_t length, const F& f) {
  return size_of(dtype) <= 4 && length <= INT32_MAX ? f.template operator()<int32_t>()
                                                    : f.template operator()<int64_t>();
}

}  // namespace onward::cpu
