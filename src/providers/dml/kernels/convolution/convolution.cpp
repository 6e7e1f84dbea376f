// Convolution and pooling.

#include "ops/image/images.h"
#include "ops/geometry.h"
#include "ops/per_axis.h"
#include "providers/dml/kernels/elementwise/activations.h"
#include "providers/dml/kernels/fused.h"

namespace onward::dml {
namespace {

using enum OperatorType;

/// DirectML takes two or three spatial axes, so one gets another before it.
Shape as_image(Shape shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return shape;
}

struct Window {
  Window(const Task& t, const Shape& kernel) {
    ops::Window axes = ops::window_of(t.node, ops::spatial(t.s.shape()), kernel);
    if (axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1, 0, 0, 1, 1});
    for (const auto& axis : axes) {
      const int64_t extent = (axis.kernel - 1) * axis.dilation + 1;
      // DirectML rounds the output's size down, so what ceil_mode adds must be padding.
      const int64_t needed = (axis.output - 1) * axis.stride + extent - axis.input - axis.pad_begin;
      const int64_t end =
          axis.pad_end < needed || axis.pad_end >= needed + axis.stride ? needed : axis.pad_end;
      overhangs |= end > axis.pad_end;
      may_be_all_padding |= std::max(axis.pad_begin, end) >= extent ||
                            (axis.dilation > axis.input && axis.pad_begin + end > 0);
      sizes.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      starts.push_back(axis.pad_begin);
      ends.push_back(std::max<int64_t>(end, 0));
      if (end < 0 && needed + axis.stride <= 0) throw Inexpressible();
    }
  }

  Ints sizes;
  Ints strides;
  Ints dilations;
  Ints starts;
  Ints ends;
  bool overhangs = false;
  bool may_be_all_padding = false;
};

void convolution(Task& t) {
  const Window w(t, ops::spatial(t.s.shape(1)));
  Shape bias(w.sizes.size() + 2, 1);
  bias[1] = t.s.shape(1)[0];
  const OperatorDesc* activation = fused_activation(t);
  t.description.add<kConvolution>(
      t.input(0, as_image(t.s.shape())), t.weight(1, as_image(t.s.shape(1))), t.weight(2, bias),
      t.output(0, as_image(t.s.out_shape())), ConvolutionMode::kCrossCorrelation,
      ConvolutionDirection::kForward, std::ssize(w.sizes), w.strides, w.dilations, w.starts, w.ends,
      Ints(w.sizes.size()), t.node.integer("group"), activation);
}

void pool(Task& t) {
  const Window w(t, t.node.ints("kernel_shape"));
  const Operand x = t.input(0, as_image(t.s.shape()));
  const Operand y = t.output(0, as_image(t.s.out_shape()));
  if (w.may_be_all_padding) throw Inexpressible();
  if (t.node.is("MaxPool")) {
    t.description.add<kMaxPool>(x, y, t.output(1, {}), std::ssize(w.sizes), w.strides, w.sizes,
                                w.starts, w.ends, w.dilations);
    return;
  }
  const bool counts_pads = t.node.flag("count_include_pad");
  if (counts_pads && w.overhangs && !ops::counts_overhang(t.node)) throw Inexpressible();
  t.description.add<kAveragePool>(x, y, std::ssize(w.sizes), w.strides, w.sizes, w.starts, w.ends,
                                  counts_pads);
}

bool is_image(const Node& node) { return node.output()->rank() >= 3 && node.output()->rank() <= 5; }

}  // namespace

void add_images(OperatorTable& table) {
  table.add("Conv", kFloats, convolution, is_image);
  table.add(kFusedConv, kFloats, convolution);
  table.add("MaxPool", kFloats, pool,
            [](const Node& node) { return is_image(node) && node.outputs().size() == 1; });
  table.add("AveragePool", kFloats, pool, [](const Node& node) {
    const bool may_overhang =
        node.flag("ceil_mode") && node.flag("count_include_pad") && !ops::counts_overhang(node);
    return is_image(node) && !may_overhang && ops::is_everywhere(node, "dilations", 1);
  });
}

}  // namespace onward::dml
