// MaxPool and AveragePool.

#include "ops/per_axis.h"
#include "providers/dml/kernels/convolution/window.h"

namespace onward::dml {
namespace {

using enum OperatorType;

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

}  // namespace

void add_pooling(OperatorTable& table) {
  table.add("MaxPool", kFloats, pool,
            [](const Node& node) { return is_image(node) && node.outputs().size() == 1; });
  table.add("AveragePool", kFloats, pool, [](const Node& node) {
    const bool may_overhang =
        node.flag("ceil_mode") && node.flag("count_include_pad") && !ops::counts_overhang(node);
    return is_image(node) && !may_overhang && ops::is_everywhere(node, "dilations", 1);
  });
}

}  // namespace onward::dml
