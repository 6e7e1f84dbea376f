// Operators written straight from their definitions, in double, sharing nothing with the kernels.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "base/memory/tensor.h"

namespace onward::testing::reference {

struct Array {
  Array(const Tensor& tensor) : shape(tensor.shape()), values(tensor.to_doubles()) {}
  /// Each element is `f(its index)`.
  Array(Shape shape, const std::function<double(const Ints&)>& f);

  /// The index is matched from the right, and axes of size one broadcast.
  double at(const Ints& index) const;

  Shape shape;
  std::vector<double> values;
};

Array map(Array x, const std::function<double(double)>& f);
Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& f);
Array transpose(const Array& x, const Ints& permutation);
/// Keeps the reduced axes, with size one.
Array reduce(const Array& x, const Ints& axes, const std::function<double(double, double)>& f);
/// Both have rank 2 or more.
Array matmul(const Array& a, const Array& b);
/// These work over the last axis.
Array softmax(const Array& x);

struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
};

Array conv(const Array& x, const Array& weights, const Window& window, int64_t groups);
/// `f` gets the values of a window that lie in the image.
Array pool(const Array& x, const Window& window,
           const std::function<double(const std::vector<double>&)>& f);

/// These return the larger and the smaller of two numbers, or a NaN if there is one.
inline double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
inline double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }

}  // namespace onward::testing::reference
