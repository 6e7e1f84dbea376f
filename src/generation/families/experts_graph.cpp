#include "generation/families/experts_graph.h"

#include "base/numbers/block_rounding.h"
#include "ops/decomposition.h"

namespace onward::generation {
namespace {

/// An ExpertStack is one layer of all the experts.
struct ExpertStack {
  ops::Projection matrix;
  /// This is [experts, outputs], or null.
  Value* bias = nullptr;
};

/// The experts' matrices are stacked under `name`, in floats or in MXFP4. If not, each expert has
/// these `modules`, whose rows follow each other.
ExpertStack read_stack(Parts& parts, const Experts& experts, const std::string& prefix,
                       const std::string& name, const Strings& modules, int64_t rows,
                       int64_t depth) {
  const WeightFiles& files = parts.weights();
  const std::string stacked = prefix + name;
  const int64_t count = experts.count;
  ExpertStack stack = {parts.matrix({})};
  ops::Projection& matrix = stack.matrix;
  matrix.experts = count;
  const auto add = [&](const Tensor& tensor) {
    matrix.tensors.push_back(parts.constant(tensor, stacked));
  };
  if (files.has(stacked + "_blocks")) {
    require(depth % kRoundedBlock == 0, "expected '{}' to have whole blocks of MXFP4", stacked);
    const int64_t blocks = depth / kRoundedBlock;
    matrix.coding = ops::StoredMatrix::Coding::kMxfp4;
    add(files.bytes(stacked + "_blocks", {count, rows, blocks, kRoundedBlock / 2})
            .reshaped({count * rows, depth / 2}));
    add(files.bytes(stacked + "_scales", {count, rows, blocks}).reshaped({count * rows, blocks}));
  } else if (files.has(stacked) || experts.is_transposed) {
    matrix.is_transposed = experts.is_transposed;
    const Shape each = experts.is_transposed ? Shape{depth, rows} : Shape{rows, depth};
    const Tensor all = files.floats(stacked, {count, each[0], each[1]});
    for (int64_t i = 0; i < count; ++i) add(all.part(i * rows * depth, each));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      for (const std::string& module : modules)
        add(files.floats(text("{}{}.{}.weight", prefix, i, module),
                         {rows / std::ssize(modules), depth}));
    }
  }
  if (experts.has_biases) stack.bias = parts.numbers(stacked + "_bias", {count, rows});
  return stack;
}

/// Stacks rows of this length for `count` experts. If it `interleaves`, the rows from the two
/// halves of an expert's take turns.
template <class T>
Tensor stack_rows(const std::vector<T>& rows, int64_t count, int64_t length, bool interleaves) {
  const int64_t each = std::ssize(rows) / length / count;
  Tensor stack(dtype_of<T>(), {count, each, length});
  for (int64_t i = 0; i < count * each; ++i) {
    const int64_t own = i % each;
    const int64_t source = interleaves ? i - own + own % 2 * (each / 2) + own / 2 : i;
    std::copy_n(&rows[source * length], length, stack.data<T>() + i * length);
  }
  return stack;
}

/// Returns the inputs that MoE or QMoE takes for one layer.
Values stack_for_file(Parts& parts, const ExpertStack& stack, bool interleaves) {
  const ops::StoredMatrix stored = stack.matrix.matrix();
  const std::string& name = stack.matrix.tensors[0]->name;
  const int64_t count = stack.matrix.experts;
  const int64_t depth = stored.depth();
  if (!stored.has_blocks()) {
    std::vector<float> rows(stored.rows() * depth);
    stored.read_floats(0, stored.rows(), rows.data());
    const Tensor all = stack_rows(rows, count, depth, interleaves).cast(stored.narrowest_type());
    return {parts.builder()(parts.constant(all, name)).cast(DType::kFloat32), stack.bias};
  }
  require(depth % kRoundedBlock == 0,
          "a file of rounded experts needs sizes that are multiples of {}, "
          "and these have {}; convert the model unrounded",
          kRoundedBlock, depth);
  const ops::BlockRows rows = parts.read_blocks(stored);
  const int64_t blocks = depth / kRoundedBlock;
  const int64_t bytes = depth * stored.code_bits() / 8;
  return {parts.constant(stack_rows(rows.codes, count, bytes, interleaves), name + ".codes"),
          parts.constant(stack_rows(rows.scales, count, blocks, interleaves), name + ".scales"),
          stack.bias};
}

/// onnxruntime's CPU kernels take the gates only if those are interleaved.
Expr mixture_for_file(Parts& parts, const ops::Mixture& mixture, Expr x, Expr logits,
                      const std::array<ExpertStack, 2>& stacks) {
  Values inputs = {x, logits};
  for (const size_t i : {0, 1}) {
    const bool interleaves = i == 0 && mixture.fusion == ops::Mixture::Fusion::kHalves;
    std::ranges::copy(stack_for_file(parts, stacks[i], interleaves), std::back_inserter(inputs));
  }
  Attributes attributes = {{"k", mixture.k},
                           {"normalize_routing_weights", mixture.normalizes},
                           {"activation_type", "swiglu"},
                           {"swiglu_fusion", 1},
                           {"activation_alpha", mixture.alpha},
                           {"activation_beta", mixture.beta}};
  if (mixture.limit) attributes.emplace_back("swiglu_limit", *mixture.limit);
  const ops::StoredMatrix stored = stacks[0].matrix.matrix();
  if (stored.has_blocks()) {
    attributes.insert(attributes.end(),
                      {{"expert_weight_bits", stored.code_bits()},
                       {"block_size", kRoundedBlock},
                       {"accuracy_level", stacks[0].matrix.rounds_input ? 4 : 0}});
  }
  return parts.builder()(
      parts.node(stored.has_blocks() ? ops::kQuantizedMoE : ops::kMoE, inputs, attributes)[0]);
}

}  // namespace

Expr mix_experts(Parts& parts, const Architecture& a, const std::string& layer, Expr x) {
  const Experts& experts = a.experts;
  require(experts.mixture.k <= experts.count,
          "expected 'num_experts_per_tok' to be at most {}, got {}", experts.count,
          experts.mixture.k);
  // The router is small, and rounding it would send tokens to other experts.
  const std::string router = layer + a.names.router;
  const Tensor routes = parts.weights().floats(router + ".weight", {experts.count, a.width});
  Expr logits = parts.project(x, {{parts.constant(routes, router + ".weight")}});
  if (experts.has_biases) logits = logits + parts.numbers(router + ".bias", {experts.count});
  logits = logits.reshape({-1, experts.count});

  const std::string prefix = layer + "mlp.experts.";
  const std::array stacks = {
      read_stack(parts, experts, prefix, "gate_up_proj", {"gate_proj", "up_proj"},
                 2 * experts.width, a.width),
      read_stack(parts, experts, prefix, "down_proj", {"down_proj"}, a.width, experts.width)};
  if (parts.style().target == GraphStyle::Target::kFile)
    return mixture_for_file(parts, experts.mixture, x, logits, stacks);
  return experts.mixture
      .apply(x.cast(DType::kFloat32), logits.cast(DType::kFloat32),
             [&](ops::ExpertLayer which, Expr rows, Expr choices) -> Value* {
               if (which == ops::ExpertLayer::kThird) return nullptr;
               const auto& [matrix, bias] = stacks[static_cast<size_t>(which)];
               return ops::with_expert_bias(matrix.apply(rows, choices), bias, choices);
             })
      .cast(parts.dtype());
}

}  // namespace onward::generation
