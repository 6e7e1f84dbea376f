// Softmax and LayerNormalization.

#include "providers/dml/kernels/table.h"

namespace onward::dml {
namespace {

using enum OperatorType;

/// Lowering has made the axis the last.
void softmax(Task& t) {
  const int64_t length = t.s.shape().back();
  const Shape sizes = {1, 1, t.s.size() / length, length};
  t.description.add_as<UnaryDesc>(t.node.is("Softmax") ? kSoftmax : kLogSoftmax, t.input(0, sizes),
                                  t.output(0, sizes));
}

void layer_norm(Task& t) {
  const int64_t length = t.s.size(1);
  const Shape sizes = {1, 1, t.s.size() / length, length};
  t.description.add<kNormalization>(t.input(0, sizes), t.input(1, {1, 1, 1, length}),
                                    t.input(2, {1, 1, 1, length}), t.output(0, sizes), int64_t{1},
                                    Ints{3}, true, t.node.real("epsilon"), nullptr);
}

/// It needs both a scale and a bias, with one number for each element of a row. Any other is taken
/// apart.
bool is_plain_norm(const Node& node) {
  const Value& x = *node.input(0);
  if (node.outputs().size() > 1 || x.rank() < 1 || node.output()->dtype() != x.dtype())
    return false;
  const Dims row(x.shape().begin() + resolve_axis(node.integer("axis"), x.rank()), x.shape().end());
  return std::ranges::all_of(std::array{node.input(1), node.input(2)}, [&](const Value* each) {
    return each != nullptr && each->dtype() == x.dtype() && each->facts.shape == row;
  });
}

}  // namespace

void add_normalization(OperatorTable& table) {
  for (const char* op : {"Softmax", "LogSoftmax"})
    table.add(op, kFloats, softmax, [](const Node& node) { return node.input(0)->rank() > 0; });
  table.add("LayerNormalization", kFloats, layer_norm, is_plain_norm);
}

}  // namespace onward::dml
