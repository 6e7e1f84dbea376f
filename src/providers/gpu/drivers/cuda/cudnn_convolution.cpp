#include <algorithm>

#include "providers/gpu/drivers/cuda/cudnn_graph.h"
#include "providers/gpu/drivers/cuda/routines.h"

namespace onward::gpu::cuda {
namespace {

/// Some engines work on padded or transposed copies of the three tensors, so the room that they
/// need grows with the batch.
size_t most_workspace(const Convolution& c) {
  return (size_t{128} << 20) + 3 * (product(c.x) + product(c.w) + product(c.y)) * size_of(c.dtype);
}

/// Says why cuDNN cannot take it, or is null.
const char* known_lack(const Convolution& c) {
  if (c.window.size() > 3) return "cuDNN takes three spatial axes at most";
  if (c.epilogue.activation == Activation::kTanhGelu ||
      (c.dtype == DType::kFloat64 && !c.epilogue.is_empty()))
    return "cuDNN lacks this epilogue";
  int64_t largest = std::max({product(c.x), product(c.w), product(c.y)});
  for (const auto& axis : c.window) {
    const int64_t room =
        axis.pad_begin + axis.input + axis.pad_end - (axis.kernel - 1) * axis.dilation - 1;
    if (axis.pad_begin < 0 || axis.pad_end < 0 || room < 0 || room / axis.stride + 1 != axis.output)
      return "cuDNN needs the windows to fill the image";
    largest = std::max({largest, axis.pad_begin, axis.pad_end, axis.stride, axis.dilation});
  }
  return largest > INT32_MAX ? "cuDNN counts sizes in 32 bits" : nullptr;
}

/// cuDNN wants two spatial axes at least, so a lone one gets another before it.
Convolution with_two_axes(Convolution c) {
  if (c.window.size() > 1) return c;
  c.window.insert(c.window.begin(), {1, 1, 1, 0, 0, 1, 1});
  for (Shape* shape : {&c.x, &c.w, &c.y}) shape->insert(shape->begin() + 2, 1);
  return c;
}

/// The order of the operations is that of cuDNN's precompiled engines.
void convolve_and_finish(DnnGraph& graph, const Convolution& c, DnnGraph::Tensor x,
                         DnnGraph::Tensor w) {
  const auto operand = [&](size_t number, const Shape& shape) {
    return graph.operand(number, shape, c.strides(shape));
  };
  std::vector<DnnGraph::Tensor> addends;
  if (c.epilogue.has_residual) addends.push_back(operand(kResidual, c.y));
  if (c.epilogue.has_bias) {
    Shape shape(c.y.size(), 1);
    shape[1] = c.y[1];
    addends.push_back(operand(kBias, shape));
  }
  const bool has_relu = c.epilogue.activation == Activation::kRelu;
  size_t later_steps = addends.size() + (has_relu ? 1 : 0);
  const auto next_result = [&] {
    return later_steps-- > 0 ? graph.between(c.y, c.strides(c.y)) : operand(kResult, c.y);
  };
  DnnGraph::Tensor y = next_result();
  graph.convolve(c.pass, c.window, x, w, y);
  const auto step = [&](dnn::Pointwise function, DnnGraph::Tensor other) {
    DnnGraph::Tensor sums = std::exchange(y, next_result());
    graph.apply(function, sums, other, y);
  };
  for (DnnGraph::Tensor addend : addends) step(dnn::Pointwise::kAdd, addend);
  if (has_relu) step(dnn::Pointwise::kRelu, nullptr);
}

}  // namespace

Offer prepare_convolution(const Context& context, Handle cudnn, const Convolution& problem) {
  if (const char* lack = known_lack(problem)) return Refusal{lack};
  const Convolution c = with_two_axes(problem);
  DnnGraph graph(context, cudnn, {c.dtype, c.rounding != Rounding::kNone, most_workspace(c)});
  using enum Convolution::Pass;
  const auto operand = [&](size_t number, const Shape& shape) {
    return graph.operand(number, shape, c.strides(shape));
  };
  DnnGraph::Tensor x = operand(c.pass == kForward         ? kLeft
                               : c.pass == kImageGradient ? kResult
                                                          : kRight,
                               c.x);
  DnnGraph::Tensor w = operand(c.pass == kWeightGradient ? kResult : kRight, c.w);
  if (c.pass == kForward) {
    convolve_and_finish(graph, c, x, w);
  } else {
    graph.convolve(c.pass, c.window, x, w, operand(kLeft, c.y));
  }
  Offer offer = std::move(graph).offer();
  // Only some engines pad the two ends of an axis differently.
  if (auto* refusal = std::get_if<Refusal>(&offer)) {
    refusal->is_unexpected = std::ranges::all_of(
        c.window, [](const auto& axis) { return axis.pad_begin == axis.pad_end; });
  }
  return offer;
}

}  // namespace onward::gpu::cuda
