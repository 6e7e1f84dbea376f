#include "support/reference.h"

#include <algorithm>
#include <cmath>

namespace onward::testing::reference {
namespace {

void for_each_index(const Shape& shape, const std::function<void(const Ints&)>& visit) {
  Ints index(shape.size());
  for (int64_t flat = 0; flat < product(shape); ++flat) {
    for (int64_t axis = std::ssize(shape) - 1, rest = flat; axis >= 0; rest /= shape[axis--]) {
      index[axis] = rest % shape[axis];
    }
    visit(index);
  }
}

Shape broadcast_shape(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t i = 1; i <= b.size(); ++i) {
    if (a[a.size() - i] == 1) a[a.size() - i] = b[b.size() - i];
  }
  return a;
}

Shape window_shape(const Shape& input, int64_t channels, const Window& w) {
  Shape shape = {input[0], channels};
  const size_t rank = w.kernel.size();
  for (size_t i = 0; i < rank; ++i) {
    const int64_t padded = input[i + 2] + w.pads[i] + w.pads[rank + i];
    shape.push_back((padded - (w.kernel[i] - 1) * w.dilations[i] - 1) / w.strides[i] + 1);
  }
  return shape;
}

/// Calls `visit(tap, index in x)` for the taps of the window at `output` that lie in the image.
void for_each_tap(const Array& x, const Window& w, const Ints& output,
                  const std::function<void(const Ints&, Ints&)>& visit) {
  for_each_index(w.kernel, [&](const Ints& tap) {
    Ints index = output;
    for (size_t i = 0; i < tap.size(); ++i) {
      index[i + 2] = output[i + 2] * w.strides[i] + tap[i] * w.dilations[i] - w.pads[i];
      if (index[i + 2] < 0 || index[i + 2] >= x.shape[i + 2]) return;
    }
    visit(tap, index);
  });
}

}  // namespace

Array::Array(Shape shape, const std::function<double(const Ints&)>& f) : shape(std::move(shape)) {
  for_each_index(this->shape, [&](const Ints& index) { values.push_back(f(index)); });
}

double Array::at(const Ints& index) const {
  int64_t flat = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    flat = flat * shape[i] + (shape[i] == 1 ? 0 : index[index.size() - shape.size() + i]);
  }
  return values[flat];
}

Array map(Array x, const std::function<double(double)>& f) {
  for (double& value : x.values) value = f(value);
  return x;
}

Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& f) {
  return {broadcast_shape(a.shape, b.shape), [&](const Ints& i) { return f(a.at(i), b.at(i)); }};
}

Array transpose(const Array& x, const Ints& permutation) {
  return {permute(x.shape, permutation), [&](const Ints& index) {
            Ints source(index.size());
            for (size_t i = 0; i < index.size(); ++i) source[permutation[i]] = index[i];
            return x.at(source);
          }};
}

Array reduce(const Array& x, const Ints& axes, const std::function<double(double, double)>& f) {
  Shape kept = x.shape;
  Shape reduced(x.shape.size(), 1);
  for (const int64_t axis : axes) std::swap(kept[axis], reduced[axis]);
  return {kept, [&](const Ints& index) {
            std::optional<double> total;
            for_each_index(reduced, [&](Ints source) {
              for (size_t i = 0; i < source.size(); ++i) source[i] += index[i];
              total = total ? f(*total, x.at(source)) : x.at(source);
            });
            return total.value();
          }};
}

Array matmul(const Array& a, const Array& b) {
  Shape rows = a.shape;
  Shape columns = b.shape;
  rows.back() = columns[columns.size() - 2] = 1;
  return {broadcast_shape(rows, columns), [&](const Ints& index) {
            Ints left = index;
            Ints right = index;
            double sum = 0;
            for (int64_t k = 0; k < a.shape.back(); ++k) {
              left.back() = right[right.size() - 2] = k;
              sum += a.at(left) * b.at(right);
            }
            return sum;
          }};
}

Array softmax(const Array& x) {
  const Ints last = {std::ssize(x.shape) - 1};
  const Array top = reduce(x, last, [](double a, double b) { return std::max(a, b); });
  const Array powers = zip(x, top, [](double a, double b) { return std::exp(a - b); });
  return zip(powers, reduce(powers, last, std::plus()), std::divides());
}

Array conv(const Array& x, const Array& weights, const Window& window, int64_t groups) {
  const int64_t channels = weights.shape[1];
  return {window_shape(x.shape, weights.shape[0], window), [&](const Ints& output) {
            const int64_t group = output[1] / (weights.shape[0] / groups);
            double sum = 0;
            for_each_tap(x, window, output, [&](const Ints& tap, Ints& index) {
              Ints place = {output[1], 0};
              place.insert(place.end(), tap.begin(), tap.end());
              for (; place[1] < channels; ++place[1]) {
                index[1] = group * channels + place[1];
                sum += x.at(index) * weights.at(place);
              }
            });
            return sum;
          }};
}

Array pool(const Array& x, const Window& window,
           const std::function<double(const std::vector<double>&)>& f) {
  return {window_shape(x.shape, x.shape[1], window), [&](const Ints& output) {
            std::vector<double> values;
            for_each_tap(x, window, output,
                         [&](const Ints&, Ints& index) { values.push_back(x.at(index)); });
            return f(values);
          }};
}

}  // namespace onward::testing::reference
