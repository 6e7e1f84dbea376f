// The gradient of attention, which is an operator of its own.

#include "ops/attention/attention.h"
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

}  // namespace

void add_attention_gradients(Gradients& gradients) {
  gradients[ops::kScaledAttention] = {attention};
}

}  // namespace onward::training
