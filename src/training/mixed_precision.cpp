#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/convolution/backward.h"
#include "ops/training/training.h"
#include "training/passes.h"

namespace onward::training {
namespace {

std::vector<size_t> operands_of(const Node& node) {
  if (node.is(ops::kScaledAttention) || node.is(ops::kCausalAttention)) return {0, 1, 2};
  if (node.is(ops::kAttentionGradient)) return {0, 1, 2, ops::kAttentionDyInput};
  for (const char* op : {"Conv", "ConvTranspose", "Gemm", "MatMul", ops::kConvWeightGradient}) {
    if (node.is(op)) return {0, 1};
  }
  return {};
}

/// Rounds before any Transpose, which a product can then still take in.
Value* rounded(Builder& b, Value* x, DType dtype) {
  std::vector<const Node*> moves;
  while (x->producer() != nullptr &&
         (x->producer()->op().is(kView) || x->producer()->is("Transpose"))) {
    x = moves.emplace_back(x->producer())->input(0);
  }
  x = b(x).then(ops::kRoundTo, {{"to", dtype}});
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    Values inputs = (*move)->inputs();
    inputs[0] = x;
    x = b.copy(**move, inputs).output();
  }
  return x;
}

}  // namespace

void round_operands(Graph& graph, DType dtype) {
  graph.for_each_graph([&](Graph& each) {
    for (Node& node : each.nodes()) {
      Builder b(each, &node);
      for (const size_t i : operands_of(node)) {
        if (node.input(i)->dtype() == DType::kFloat32)
          each.set_input(node, i, rounded(b, node.input(i), dtype));
      }
    }
  });
}

}  // namespace onward::training
