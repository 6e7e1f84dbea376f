// Mixed precision for a device with tensor cores: products work in 16 bits, and activations and
// their gradients are stored so.
//
// The graph keeps computing everything else in float32. A value that is stored in 16 bits is a Cast
// to that type and a Cast back, and a provider's kernels take those in.

#include <cmath>
#include <unordered_set>

#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/convolution/backward.h"
#include "ops/elementwise/activations.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "ops/random/dropout.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "training/passes.h"

namespace onward::training {
namespace {

/// A mask that adds this leaves a score no weight, and fits any 16-bit float with room to spare.
constexpr double kLowestBias = -30'000;

bool is_float32(const Value* value) {
  return value != nullptr && value->facts.type.is_tensor() && value->dtype() == DType::kFloat32;
}

bool is_attention(const Node& node) {
  return is_one_of(node, {ops::kScaledAttention, ops::kAttentionGradient, ops::kCausalAttention});
}

bool uses_tensor_cores(const Node& node) {
  return is_attention(node) ||
         is_one_of(node, {"Conv", "ConvTranspose", "MatMul", ops::kConvWeightGradient});
}

/// Returns whether the node's first output only has elements of its first input.
bool moves_one_input(const Node& node) {
  return node.op().is(kView) || is_one_of(node, {"Slice", "Split", "Transpose"});
}

/// Returns whether the node's result loses nothing more by having the type of its inputs than by
/// being stored in it.
bool may_be_narrow(const Node& node) {
  return moves_one_input(node) || is_one_of(node, {"AveragePool", "Concat", "MaxPool", "Pad",
                                                   ops::kKeyedDropout, ops::kMaxPoolGradient});
}

class Narrower {
 public:
  explicit Narrower(DType dtype) : dtype_(dtype) {}

  Replacement operator()(Builder& b, const Node& node) const {
    if (node.is("Cast")) return narrow_earlier(b, node);
    if (node.is("Add")) return add_bias(b, node);
    const auto stays_wide = [&](const Value* x) {
      return is_float32(x) && !is_widened(x) && !x->constant();
    };
    const bool narrows = uses_tensor_cores(node)
                             ? is_float32(node.input(0))
                             : may_be_narrow(node) && is_widened(node.input(0)) &&
                                   std::ranges::none_of(node.inputs(), stays_wide);
    if (!narrows) return {};
    Values inputs = node.inputs();
    if (const size_t bias = node.is(ops::kCausalAttention) ? size_t{ops::kCausalBias} : 3;
        is_attention(node) && node.input(bias) != nullptr)
      inputs[bias] = within_range(b(inputs[bias]));
    for (Value*& input : inputs) {
      if (is_float32(input)) input = narrow(b, input);
    }
    Values results = b.copy(node, inputs).outputs();
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = b(results[i]).cast(node.output(i)->dtype());
    return results;
  }

  /// Rounds the elementwise results that would be stored in float32 although all that they come
  /// from is narrow. Returns whether there were any.
  bool round_stored_values(Graph& graph) const {
    std::unordered_set<const Value*> from_narrow;
    bool has_rounded = false;
    for (Node& node : graph.nodes()) {
      if (!keeps_scale(node, from_narrow)) continue;
      Value* y = node.output();
      from_narrow.insert(y);
      const std::vector<Use> uses = y->uses();
      const auto is_rounding = [&](const Use& use) {
        return use.node->is("Cast") && use.node->output()->dtype() == dtype_;
      };
      const auto wants_narrow = [&](const Use& use) {
        return may_be_narrow(*use.node) || use.node->is(ops::kChannelMoments) ||
               use.node->is(ops::kChannelSums);
      };
      if (y->is_graph_output() || std::ranges::all_of(uses, is_rounding) ||
          (has_one_reader(*y) && std::ranges::none_of(uses, wants_narrow)))
        continue;
      Builder b(graph, graph.next(node));
      const Expr stored = b(y).cast(dtype_);
      Value* wide = stored.cast(DType::kFloat32);
      for (const Use& use : uses) graph.set_input(*use.node, use.input, wide);
      has_rounded = true;
    }
    return has_rounded;
  }

 private:
  bool is_widened(const Value* value) const {
    const Node* cast = is_float32(value) ? value->produced_by("Cast") : nullptr;
    return cast != nullptr && cast->input(0)->dtype() == dtype_;
  }

  Value* narrow(Builder& b, Value* x) const {
    return is_widened(x) ? x->producer()->input(0) : static_cast<Value*>(b(x).cast(dtype_));
  }

  /// A mask of the lowest float32 would become infinite, and make NaN of a row that is all masked.
  static Value* within_range(Expr bias) {
    return bias.builder().where(bias.with("Equal", bias.like(-HUGE_VAL)), bias,
                                bias.with("Max", bias.like(kLowestBias)));
  }

  /// Rounds before elements are moved. A product can then still take a Transpose in.
  Replacement narrow_earlier(Builder& b, const Node& cast) const {
    Value* x = cast.input(0);
    if (!is_float32(x) || cast.output()->dtype() != dtype_) return {};
    if (is_widened(x)) return narrow(b, x);
    const Node* move = x->producer();
    if (move == nullptr || !moves_one_input(*move) || move->outputs().size() > 1) return {};
    Values inputs = move->inputs();
    inputs[0] = narrow(b, inputs[0]);
    return b.copy(*move, inputs).output();
  }

  /// A product's bias is added in its type, so that the product can take it in.
  Replacement add_bias(Builder& b, const Node& add) const {
    for (const size_t i : {0, 1}) {
      Value* sum = add.input(i);
      Value* bias = add.input(1 - i);
      if (is_widened(sum) && narrow(b, sum)->produced_by("MatMul") != nullptr &&
          has_one_reader(*sum) && bias->rank() == 1 && bias->producer() == nullptr)
        return (b(narrow(b, sum)) + b(narrow(b, bias))).cast(DType::kFloat32);
    }
    return {};
  }

  /// Returns whether the node is elementwise, and its result is about as large as some narrow
  /// operands. Any other operands must broadcast, as a channel's scale does. A factor that is one
  /// number may be the loss's scale, and a square may overflow.
  bool keeps_scale(const Node& node, const std::unordered_set<const Value*>& from_narrow) const {
    if (!is_one_of(node,
                   {"Add", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Max", "Min", "Mul",
                    "Neg", "Relu", "Sigmoid", "Sub", "Swish", "Tanh", "Where", ops::kGeluSlope}) ||
        !is_float32(node.output()) || (node.is("Mul") && node.input(0) == node.input(1)))
      return false;
    const auto is_narrow = [&](const Value* x) { return is_widened(x) || from_narrow.contains(x); };
    const auto is_harmless = [&](const Value* x) {
      if (!is_float32(x) || is_narrow(x)) return true;
      if (const std::optional<double> number = x->scalar()) return std::abs(*number) < -kLowestBias;
      return x->rank() > 0 && !is_likely_same_shape(*x, *node.output()) && product(x->shape()) != 1;
    };
    return std::ranges::any_of(node.inputs(), is_narrow) &&
           std::ranges::all_of(node.inputs(), is_harmless);
  }

  DType dtype_;
};

}  // namespace

void store_narrow(Graph& graph, DType dtype) {
  expand_composites(graph, [](const Node& node) {
    return is_one_of(node, {"BatchNormalization", "Clip", "Gemm", "GlobalAveragePool"}) &&
           is_float32(node.input(0));
  });
  const Narrower narrower(dtype);
  graph.for_each_graph([&](Graph& each) {
    merge_duplicates(each);
    do {
      rewrite(each, {{"store_narrow", {}, narrower}}, {});
    } while (narrower.round_stored_values(each));
  });
}

}  // namespace onward::training
