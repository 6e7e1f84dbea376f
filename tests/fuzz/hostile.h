// Random choices that favour the values at which code breaks.
#pragma once

#include <random>

#include "base/memory/tensor.h"

namespace onward::fuzz {

class Hostile {
 public:
  explicit Hostile(uint64_t seed) : bits_(seed) {}

  size_t below(size_t count) { return bits_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  /// There is at least one.
  template <class List>
  auto& pick(List& items) {
    return *std::next(std::begin(items), static_cast<ptrdiff_t>(below(std::size(items))));
  }

  /// Draws a number that is near the old one, small, or near a power of two.
  int64_t integer(int64_t old = 0);
  double real(double old = 0);
  /// Returns a length that is cheap to compute with, and often near a vector's.
  int64_t length(int64_t old);
  DType dtype();

  /// Changes an item or all, or drops, repeats or swaps some.
  template <class T, class Change>
  void edit(std::vector<T>& items, const Change& change) {
    const size_t choice = items.empty() ? 0 : below(8);
    if (choice == 0) items.push_back(change(items.empty() ? T() : pick(items)));
    if (choice == 1) items.erase(items.begin() + static_cast<ptrdiff_t>(below(items.size())));
    if (choice == 2) std::swap(items[0], pick(items));
    if (choice == 3) std::ranges::fill(items, change(items[0]));
    if (choice < 4) return;
    T& item = pick(items);
    item = change(item);
  }

  /// Returns a tensor with other elements, another shape or another type.
  Tensor tensor(const Tensor& old);

 private:
  Tensor with_other_elements(const Tensor& old);

  std::mt19937_64 bits_;
};

/// Repeats or drops elements to fill the shape. Throws if that would be large.
Tensor refilled(const Tensor& old, const Shape& shape);

}  // namespace onward::fuzz
