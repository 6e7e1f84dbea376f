#include "providers/dml/kernels/elementwise/activations.h"

#include "graph/builder.h"

namespace onward::dml {
namespace {

struct Activation {
  std::string_view op;
  OperatorType type;
  /// These attributes give the activation's parameters.
  std::vector<const char*> numbers = {};
};

const std::vector<Activation>& activations() {
  using enum OperatorType;
  static const auto& all =
      *new std::vector<Activation>{{"Celu", kCelu, {"alpha"}},
                                   {"Elu", kElu, {"alpha"}},
                                   {"HardSigmoid", kHardSigmoid, {"alpha", "beta"}},
                                   {"LeakyRelu", kLeakyRelu, {"alpha"}},
                                   {"Relu", kRelu},
                                   {"Selu", kScaledElu, {"alpha", "gamma"}},
                                   {"Sigmoid", kSigmoid},
                                   {"Softplus", kSoftplus},
                                   {"Softsign", kSoftsign},
                                   {"Tanh", kTanh},
                                   {"ThresholdedRelu", kThresholdedRelu, {"alpha"}}};
  return all;
}

/// Returns null if there is none.
const Activation* find(std::string_view op) {
  const auto it = std::ranges::find(activations(), op, &Activation::op);
  return it != activations().end() ? &*it : nullptr;
}

Floats numbers_of(const Node& node) {
  Floats numbers;
  for (const char* name : find(node.op().name)->numbers) numbers.push_back(node.real(name));
  return numbers;
}

/// The tensors are operands, or null for one that is fused.
template <class Tensor>
const OperatorDesc* describe_activation(Description& d, OperatorType type, const Floats& n,
                                        const Tensor& x, const Tensor& y) {
  using enum OperatorType;
  if (type == kSoftplus) return d.add<kSoftplus>(x, y, 1.0F);
  if (type == kScaledElu) return d.add<kScaledElu>(x, y, n[0], n[1]);
  if (n.size() == 2) return d.add_as<AlphaBetaDesc>(type, x, y, n[0], n[1]);
  return n.empty() ? d.add_as<UnaryDesc>(type, x, y) : d.add_as<AlphaDesc>(type, x, y, n[0]);
}

void activation(Task& t) {
  const Shape flat = {t.s.size()};
  describe_activation(t.description, find(t.node.op().name)->type, numbers_of(t.node),
                      t.input(0, flat), t.output(0, flat));
}

}  // namespace

bool is_activation(const Node& node) {
  return find(node.op().name) != nullptr && is_float(node.input(0)->dtype());
}

Attributes activation_attributes(const Node& activation) {
  return {{"activation", activation.op().name}, {"activation_numbers", numbers_of(activation)}};
}

Value* apply_activation(Builder& b, const Node& fused, Value* x) {
  const Activation* activation = find(fused.string("activation"));
  if (activation == nullptr) return x;
  Attributes attributes;
  for (const char* name : activation->numbers)
    attributes.emplace_back(name, fused.floats("activation_numbers")[attributes.size()]);
  return b.op(activation->op, {x}, std::move(attributes));
}

const OperatorDesc* fused_activation(Task& task) {
  const Node& node = task.node;
  const Activation* activation = node.has("activation") ? find(node.string("activation")) : nullptr;
  if (activation == nullptr) return nullptr;
  return describe_activation(task.description, activation->type, node.floats("activation_numbers"),
                             nullptr, nullptr);
}

void add_activations(OperatorTable& table) {
  for (const Activation& each : activations()) table.add(each.op, kFloats, activation);
}

}  // namespace onward::dml
