// Computing a graph of cuDNN's operations, in float64.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "dnn_descriptor.h"

namespace onward::gpu::cuda::fake {
namespace {

using dnn::Kind;
using dnn::Name;

/// A Numbers holds a tensor as its strides lay it out. An axis of size 1 broadcasts.
struct Numbers {
  Numbers(const Descriptor& tensor, std::vector<double> all)
      : sizes(tensor.sizes()), strides(tensor.strides()), values(std::move(all)) {
    for (size_t i = 0; i < sizes.size(); ++i) strides[i] *= sizes[i] > 1 ? 1 : 0;
  }

  int64_t offset(const Ints& index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  }
  double& operator[](const Ints& index) { return values[offset(index)]; }

  Shape sizes;
  Ints strides;
  std::vector<double> values;
};

void for_each_index(const Shape& sizes, FunctionRef<void(const Ints&)> visit) {
  Ints index(sizes.size());
  for (int64_t left = product(sizes); left > 0; --left, next_index(index, sizes)) visit(index);
}

class Interpreter {
 public:
  std::map<int64_t, Numbers> tensors;

  void compute(const Descriptor& operation) {
    const Descriptor& result = operation.result();
    Numbers& y = tensors.emplace(result.id(), Numbers(result, std::vector<double>(result.extent())))
                     .first->second;
    Numbers& x = of(*operation.inputs()[0]);
    Numbers& b = of(*operation.inputs().back());
    if (const auto parts = convolution_parts(operation.kind)) {
      convolve(operation, *parts);
    } else {
      const bool adds =
          operation.part(Name::kPointwise).get<dnn::Pointwise>(Name::kPointwiseMode) ==
          dnn::Pointwise::kAdd;
      for_each_index(y.sizes,
                     [&](const Ints& i) { y[i] = adds ? x[i] + b[i] : std::fmax(x[i], 0); });
    }
    const DType dtype = result.dtype();
    for (double& value : y.values) {
      alignas(double) std::array<std::byte, sizeof(double)> stored = {};
      store(dtype, stored.data(), 0, value);
      value = load(dtype, stored.data(), 0);
    }
  }

 private:
  Numbers& of(const Descriptor& tensor) { return tensors.at(tensor.id()); }

  /// Each weight, pixel of the image and pixel of the result that meet add to whichever is
  /// computed.
  void convolve(const Descriptor& operation, const ConvolutionParts& parts) {
    Numbers& x = of(operation.part(parts.x));
    Numbers& w = of(operation.part(parts.w));
    Numbers& y = of(operation.part(parts.y));
    const Descriptor& window = operation.part(parts.convolution);
    const Ints steps = window.ints(Name::kFilterStrides);
    const Ints gaps = window.ints(Name::kDilations);
    const Ints pads = window.ints(Name::kPrePaddings);
    const int64_t filters = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
    Shape taps = w.sizes;
    taps[0] = taps[1] = 1;
    for_each_index(y.sizes, [&](const Ints& out) {
      double& result = y[out];
      for_each_index(taps, [&](const Ints& tap) {
        int64_t pixel = out[0] * x.strides[0] + out[1] / filters * w.sizes[1] * x.strides[1];
        for (size_t axis = 2; axis < out.size(); ++axis) {
          const int64_t at =
              out[axis] * steps[axis - 2] + tap[axis] * gaps[axis - 2] - pads[axis - 2];
          if (at < 0 || at >= x.sizes[axis]) return;
          pixel += at * x.strides[axis];
        }
        const int64_t first = out[1] * w.strides[0] + w.offset(tap);
        for (int64_t channel = 0; channel < w.sizes[1]; ++channel) {
          double& image = x.values[pixel + channel * x.strides[1]];
          double& weight = w.values[first + channel * w.strides[1]];
          if (operation.kind == Kind::kForwardOperation) result += image * weight;
          if (operation.kind == Kind::kDataGradientOperation) image += result * weight;
          if (operation.kind == Kind::kFilterGradientOperation) weight += result * image;
        }
      });
    });
  }
};

}  // namespace

Work graph_work(const Shared& graph, const std::map<int64_t, void*>& addresses, int bits) {
  Work work;
  std::map<int64_t, std::byte*> memory;
  const auto locate = [&](const Descriptor& x) {
    if (x.is_virtual()) return;
    expect(
        reinterpret_cast<uintptr_t>(addresses.at(x.id())) % x.get<int64_t>(Name::kAlignment) == 0,
        "a tensor is not aligned as promised");
    memory[x.id()] = work.use(addresses.at(x.id()), x.extent() * size_of(x.dtype()));
  };
  for (const Shared& operation : graph->operations()) {
    for (const Descriptor* x : operation->inputs()) locate(*x);
    locate(operation->result());
  }
  work.run = [=] {
    Interpreter interpreter;
    for (const Shared& operation : graph->operations()) {
      const int kept = convolution_parts(operation->kind) ? bits : 52;
      for (const Descriptor* x : operation->inputs()) {
        if (interpreter.tensors.contains(x->id())) continue;
        interpreter.tensors.emplace(x->id(),
                                    Numbers(*x, load_all(x->dtype(), memory.at(x->id()),
                                                         x->extent() * size_of(x->dtype()), kept)));
      }
      interpreter.compute(*operation);
      const Descriptor& result = operation->result();
      if (result.is_virtual()) continue;
      Numbers& y = interpreter.tensors.at(result.id());
      for_each_index(y.sizes, [&, dtype = result.dtype(), target = memory.at(result.id())](
                                  const Ints& i) { store(dtype, target, y.offset(i), y[i]); });
    }
  };
  return work;
}

}  // namespace onward::gpu::cuda::fake
