// The gradient of attention, which is an operator of its own, and that of its rotations.

#include "ops/attention/attention.h"
#include "ops/attention/rotary.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

void attention(const Backward& g) {
  Values inputs = g.node.inputs();
  inputs.resize(ops::kAttentionDyInput);
  inputs.push_back(g.dy());
  const Values results =
      g.b.node(ops::kAttentionGradient, inputs, g.node.attributes(), g.wants(3) ? 4 : 3);
  for (size_t i = 0; i < results.size(); ++i) {
    g.give(i, g.sum_to(g.b(results[i]), results[i]->facts.shape, g.x(i)));
  }
}

void rotate_back(const Backward& g) {
  g.give(0, ops::rotate(g.dy(), g.x(1), g.x(2).then("Neg"), g.node.flag("interleaved")));
}

bool has_fixed_angles(const Node& node, Gradient::OnPath is_on_path) {
  return !is_on_path(node.input(1)) && !is_on_path(node.input(2));
}

}  // namespace

void add_attention_gradients(Gradients& gradients) {
  gradients[ops::kScaledAttention] = {attention};
  gradients[ops::kRotate] = {rotate_back, has_fixed_angles};
}

}  // namespace onward::training
