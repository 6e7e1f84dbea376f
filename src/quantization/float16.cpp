#include "quantization/float16.h"

#include <cmath>

#include "passes/queries.h"

namespace onward::quantization {
namespace {

constexpr float kLargestFloat16 = 65504;
/// Other examples have larger activations than these had, so those get room to spare.
constexpr float kLargestActivation = kLargestFloat16 / 4;
/// Below this, float16 has too few digits left for a tensor's lesser numbers.
constexpr float kLeastPeak = 1e-3F;

/// Other operators stay in float32. Sums, powers and quotients overflow too easily, and the
/// arithmetic of positions and boxes needs more digits.
bool suits_float16(const Node& node) {
  if (node.is("Div")) return node.input(1)->constant() != nullptr;
  return is_one_of(node, {"MatMul",
                          "Conv",
                          "ConvTranspose",
                          "LSTM",
                          "GRU",
                          "RNN",
                          "Add",
                          "Sub",
                          "Mul",
                          "Neg",
                          "Relu",
                          "LeakyRelu",
                          "PRelu",
                          "Clip",
                          "Gelu",
                          "Sigmoid",
                          "HardSigmoid",
                          "HardSwish",
                          "Tanh",
                          "Softmax",
                          "Where",
                          "LayerNormalization",
                          "MaxPool",
                          "AveragePool",
                          "GlobalAveragePool",
                          "Concat",
                          "Split",
                          "Slice",
                          "Gather",
                          "Transpose",
                          "Reshape",
                          "Flatten",
                          "Squeeze",
                          "Unsqueeze",
                          "Expand",
                          "Pad",
                          "Resize"});
}

/// Returns the places of the inputs that have the node's own type. A Resize's scales do not.
std::vector<size_t> float_inputs(const Node& node) {
  std::vector<size_t> places;
  for (size_t i = 0; i < (node.is("Resize") ? 1 : node.inputs().size()); ++i) {
    if (node.input(i) != nullptr && node.input(i)->dtype() == DType::kFloat32) places.push_back(i);
  }
  return places;
}

float peak_of(const Tensor& constant) {
  float peak = 0;
  const Tensor numbers = constant.cast(DType::kFloat32).owned();
  for (const float x : numbers.span<float>()) peak = std::max(peak, std::abs(x));
  return peak;
}

}  // namespace

bool fits_float16(const Tensor& constant) { return peak_of(constant) <= kLargestFloat16; }

Float16Plan::Float16Plan(const Model& model, const std::vector<Layer>& layers, const Job& job) {
  Values sources;
  for (const Layer& layer : layers) {
    if (layer.graph != model.graph.get()) continue;
    layers_.insert(layer.node);
    sources.insert(sources.end(), layer.node->outputs().begin(), layer.node->outputs().end());
  }
  const auto activations = dependents(*model.graph, sources);
  for (const Node& node : model.graph->nodes()) {
    if (suits_float16(node) && node.output()->dtype() == DType::kFloat32 &&
        activations.contains(node.output())) {
      candidates_.push_back(&node);
    }
  }
  observe(model, job);
}

void Float16Plan::observe(const Model& model, const Job& job) {
  Values watched;
  for (const Node* node : candidates_) {
    Values own = node->outputs();
    for (const size_t i : float_inputs(*node)) own.push_back(node->input(i));
    for (Value* value : own) {
      if (value->dtype() == DType::kFloat32 && ranges_.try_emplace(value).second)
        watched.push_back(value);
    }
  }
  if (watched.empty()) return;
  Draft draft(model, watched);
  Values ends;
  for (const Value* value : watched) {
    Builder own(draft.graph(), value->producer() != nullptr
                                   ? draft.graph().next(*draft[value]->producer())
                                   : draft.graph().first());
    // Reading each value straight away lets its memory be used again.
    for (const char* op : {"ReduceMin", "ReduceMax"})
      ends.push_back(own.op(op, {draft[value]}, {{"keepdims", 0}}));
  }
  draft.graph().set_outputs(ends);
  const Runner runner = std::move(draft).compile(job);
  for (size_t i = 0; i < job.example_count; ++i) {
    job.report("Finding ranges", i, job.example_count);
    const std::vector<Tensor> results = runner(job.example(i));
    for (size_t k = 0; k < watched.size(); ++k) {
      Range& range = ranges_[watched[k]];
      range.lowest = std::min(range.lowest, *results[2 * k].data<float>());
      range.highest = std::max(range.highest, *results[2 * k + 1].data<float>());
    }
  }
}

bool Float16Plan::fits(const Value& value) const {
  const auto range = ranges_.find(&value);
  if (range == ranges_.end()) return true;
  const float peak = std::max(-range->second.lowest, range->second.highest);
  const bool is_constant = value.constant() != nullptr;
  // A tiny bias does no harm by vanishing, but an epsilon does.
  const bool may_vanish = peak == 0 || (is_constant && value.constant()->size() > 1);
  return peak <= (is_constant ? kLargestFloat16 : kLargestActivation) &&
         (peak >= kLeastPeak || may_vanish);
}

/// A mask before a Softmax only has to be very low. The examples may have had nothing to mask.
bool Float16Plan::is_mask_of(const Node& node, const Value& operand) const {
  const Value& y = *node.output();
  const auto is_softmax = [](const Use& use) {
    return use.node->is("Softmax") || use.node->op().is(kReadsShape) ||
           (is_one_of(*use.node, {"Add", "Where"}) && use.node->output()->has_one_use() &&
            use.node->output()->uses()[0].node->is("Softmax"));
  };
  return is_one_of(node, {"Add", "Where"}) && !y.is_graph_output() &&
         std::ranges::all_of(y.uses(), is_softmax) &&
         ranges_.at(&operand).highest <= kLargestActivation;
}

bool Float16Plan::is_out_of_range(const Node& node) const {
  if (!ranges_.contains(node.output())) return false;
  const auto is_fine = [&](const Value* x) {
    return x == nullptr || fits(*x) || is_mask_of(node, *x) ||
           (node.is("Softmax") && x->producer() != nullptr && is_mask_of(*x->producer(), *x));
  };
  return !std::ranges::all_of(float_inputs(node), [&](size_t i) {
    return is_fine(node.input(i));
  }) || !std::ranges::all_of(node.outputs(), is_fine);
}

std::vector<const Node*> Float16Plan::nodes_out_of_range() const {
  std::vector<const Node*> nodes = candidates_;
  std::erase_if(nodes, [&](const Node* node) { return !is_out_of_range(*node); });
  return nodes;
}

void Float16Plan::apply(Draft& draft, const std::unordered_set<const Node*>& spared) const {
  Graph& graph = draft.graph();
  std::unordered_map<const Value*, Value*> narrowed;
  std::unordered_set<const Value*> widened;
  for (const Node* original : candidates_) {
    if (spared.contains(original) || is_out_of_range(*original)) continue;
    const Node& node = draft[original];
    // What follows a float32 layer stays in float32 too, until the next layer.
    const auto is_narrow = [&](const Value* x) { return widened.contains(x); };
    if (!layers_.contains(original) && std::ranges::none_of(node.inputs(), is_narrow)) continue;
    Builder b(graph, &draft[original]);
    Values inputs = node.inputs();
    for (const size_t i : float_inputs(node)) {
      Value*& narrow = narrowed[inputs[i]];
      if (narrow == nullptr) {
        Expr x = b(inputs[i]);
        // Two masks and a score must add up to a finite number.
        const bool is_mask =
            is_mask_of(*original, *original->input(i)) && x->produced_by("MatMul") == nullptr;
        if (const Tensor* constant = x->constant();
            constant != nullptr && fits_float16(*constant)) {
          narrow = graph.add_constant(constant->cast(DType::kFloat16), x->name);
        } else {
          narrow = (is_mask ? x.with("Max", x.like(-kLargestActivation)) : x).cast(DType::kFloat16);
        }
      }
      inputs[i] = narrow;
    }
    const Values results = b.copy(node, inputs).outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      Value* wide = b(results[i]).cast(node.output(i)->dtype());
      narrowed[wide] = results[i];
      widened.insert(wide);
      graph.replace_uses(node.output(i), wide);
    }
  }
  // A shape can be read from the narrow value, so that the wide one need not be made.
  for (Node& node : graph.nodes()) {
    if (node.op().is(kReadsShape) && widened.contains(node.input(0)))
      graph.set_input(node, 0, narrowed[node.input(0)]);
  }
}

}  // namespace onward::quantization
