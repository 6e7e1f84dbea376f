// Symbolic integers, for dimensions and for the contents of shape tensors.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"

namespace onward {

/// A Dim is a polynomial with integer coefficients over unknowns. What polynomials cannot express
/// (a quotient, a minimum, a broadcast) is an unknown named after its operands, so that two equal
/// expressions are still equal. Constants cost no allocation.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}

  /// Returns a size that is equal to nothing but its copies.
  static Dim unknown();

  bool is_constant() const { return !polynomial_; }
  /// This is valid only for a constant.
  int64_t value() const { return value_; }
  /// Returns whether it can be shown not to be negative.
  bool is_nonnegative() const;
  uint64_t hash() const;

  /// Says whether the two are equal for all values of the unknowns. `!=` means "not known to be
  /// equal".
  friend bool operator==(const Dim& a, const Dim& b) {
    if (a.is_constant() != b.is_constant()) return false;
    return a.is_constant() ? a.value_ == b.value_ : a.hash() == b.hash();
  }

  // A result that overflows is unknown.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// Division rounds down. The result is unknown if `b` is zero.
  friend Dim operator/(const Dim& a, const Dim& b);

  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  /// Returns `size`, or `fallback` where that is 0. Neither may be negative.
  friend Dim nonzero_or(const Dim& size, const Dim& fallback);
  /// Returns the size of an axis on which `a` and `b` are broadcast together; none if they cannot
  /// be.
  friend std::optional<Dim> broadcast(const Dim& a, const Dim& b);

 private:
  friend struct DimAlgebra;
  struct Polynomial;

  int64_t value_;
  std::shared_ptr<const Polynomial> polynomial_;
};

using Dims = std::vector<Dim>;

/// Returns whether the two can be shown to differ.
bool differ(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }

Dim product(const Dims& dims, int64_t begin, int64_t end);
inline Dim product(const Dims& dims) { return product(dims, 0, std::ssize(dims)); }

/// Broadcasts two shapes as numpy does. Throws if they clash.
Dims broadcast(const Dims& a, const Dims& b);

inline Dims to_dims(const Ints& values) { return {values.begin(), values.end()}; }
/// Returns the numbers, if all the dimensions are constants.
std::optional<Ints> to_ints(const Dims& dims);
Dims unknown_dims(int64_t rank);

/// Returns the number, or "?".
std::string to_string(const Dim& dim);
std::string to_string(const Dims& dims);

}  // namespace onward
