#include "quantization/forms.h"

#include "base/numbers/block_rounding.h"
#include "ops/linear/experts.h"
#include "passes/queries.h"

namespace onward::quantization {
namespace {

using enum Form;

/// A layer with fewer weights saves less than its scales and nodes take.
constexpr int64_t kLeastWeights = 256;
/// A longer sum of products of bytes might not fit 32 bits.
constexpr int64_t kMostTerms = 32 << 10;

/// Returns how many multiplications a product does for each number that it reads or writes.
double work_per_number(const Layer& layer) {
  const auto outputs = static_cast<double>(layer.matrix().rows());
  return static_cast<double>(layer.weight_count()) /
         (static_cast<double>(layer.input_channels()) + outputs);
}

/// Returns whether a value decides which experts a token goes to. Rounding would change that.
bool routes_tokens(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    if (use.node->is(ops::kMoE)) return use.input == 1;
    const bool is_plain = use.node->op().is(kView) || use.node->is("Softmax") ||
                          use.node->is("Sigmoid") ||
                          (use.node->is("Add") && use.node->input(1 - use.input)->constant());
    return use.node->is("TopK") || (is_plain && routes_tokens(*use.node->output()));
  });
}

Ladder byte_ladder(const Layer& layer, const Job& job) {
  // Converting numbers to codes and back costs as much as this many multiplications save.
  constexpr double kLeastWork = 32;
  if (!layer.is_product() || layer.matrix().depth() > kMostTerms) return {{kByteWeights}};
  // The integer kernels multiply 4 channels at a time, and depthwise filters have one.
  const bool has_narrow_groups = layer.groups() > 1 && layer.matrix().depth() / layer.taps() < 8;
  if (job.is_weights_only || has_narrow_groups || work_per_number(layer) < kLeastWork)
    return {{kByteWeights}, true};
  const bool has_ranges = job.has_calibration_data() && !layer.graph->is_nested();
  if (!has_ranges) return {{kDynamic, kByteWeights}};
  // A dynamic convolution would have one scale for its whole input too, and gain little accuracy.
  if (layer.kind == Layer::Kind::kConv) return {{kStatic, kByteWeights}};
  return {{kStatic, kDynamic, kByteWeights}};
}

/// Returns whether a language model's product makes its logits.
bool is_head(const Layer& layer) {
  const auto is_late = [&](const Value* value) {
    const Node* node = value->producer();
    return node == layer.node || node->op().is(kElementwise | kView) ||
           is_one_of(*node, {"Cast", "Identity", "Slice", "Gather"});
  };
  return layer.kind == Layer::Kind::kMatMul &&
         std::ranges::all_of(dependents(*layer.graph, {layer.result()}), is_late);
}

/// For a language model, `vocabulary` is the number of its logits.
Ladder quantized_ladder(const Layer& layer, const Job& job, int64_t vocabulary) {
  if (job.format == Format::kBFloat16) return {{kNarrowWeights}};
  if (job.format == Format::kFloat16) {
    // The ranges of a subgraph's values are not known, and a language model's cache has its type.
    const bool stays_wide = job.is_language_model() || layer.graph->is_nested();
    return {{stays_wide ? kNarrowWeights : kFloat16}};
  }
  if (layer.weight_count() < kLeastWeights) return {{}, true};
  const bool spans_vocabulary = layer.matrix().rows() == vocabulary;
  // A language model's other tables hold rotary angles and positions.
  if (layer.kind == Layer::Kind::kTable)
    return job.is_language_model() && !spans_vocabulary ? Ladder() : Ladder{{kBlocks8}};
  if (layer.kind == Layer::Kind::kExperts) {
    const auto has_whole_blocks = [](const auto& x) { return x.depth() % kRoundedBlock == 0; };
    if (!std::ranges::all_of(layer.matrices, has_whole_blocks)) return {};
  } else if (job.format == Format::kInt8 && !job.is_language_model()) {
    return byte_ladder(layer, job);
  } else if (layer.kind != Layer::Kind::kMatMul || layer.matrix().depth() < kRoundedBlock) {
    return {{kByteWeights}};
  } else if (job.is_language_model() && routes_tokens(*layer.result())) {
    return {};
  }
  // In 4 bits, the matrix that makes the logits would do more harm than all the others together.
  return job.format == Format::kInt8 || (spans_vocabulary && is_head(layer))
             ? Ladder{{kBlocks8}}
             : Ladder{{kBlocks4, kBlocks8}};
}

/// Rounding the weights of a layer that multiplies in float32 gains only size. So the smallest of
/// those, such as depthwise filters, stay exact for as long as they make up little of the model.
void keep_small_floats(const std::vector<Layer>& layers, std::vector<Ladder>& ladders) {
  constexpr int64_t kShare = 32;
  int64_t room = 0;
  for (const Layer& layer : layers) room += layer.weight_count();
  room /= kShare;
  Ints order = iota(0, std::ssize(layers));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return layers[i].weight_count(); });
  for (const int64_t i : order) {
    if (!ladders[i].avoids_slowdown) continue;
    room -= layers[i].weight_count();
    if (room >= 0) ladders[i].forms = {kOriginal};
  }
}

}  // namespace

FormTraits traits_of(Form form) {
  switch (form) {
    case kStatic:
      return {"int8 static", 0.25, 0.25};
    case kDynamic:
      return {"int8 dynamic", 0.25, 0.32};
    case kByteWeights:
      return {"int8 weights", 0.25, 1};
    case kBlocks4:
      return {"int4 blocks", 0.16, 0.4};
    case kBlocks8:
      return {"int8 blocks", 0.28, 0.5};
    case kFloat16:
      return {"float16", 0.5, 1};
    case kNarrowWeights:
      return {"16-bit weights", 0.5, 1};
    case kOriginal:
      break;
  }
  return {"unchanged", 1, 1};
}

std::vector<Ladder> ladders_of(const std::vector<Layer>& layers, const Job& job) {
  int64_t vocabulary = 0;
  for (const Layer& layer : layers) {
    if (job.is_language_model() && is_head(layer))
      vocabulary = std::max(vocabulary, layer.matrix().rows());
  }
  std::vector<Ladder> ladders;
  for (const Layer& layer : layers)
    ladders.emplace_back(quantized_ladder(layer, job, vocabulary)).forms.push_back(kOriginal);
  keep_small_floats(layers, ladders);
  return ladders;
}

}  // namespace onward::quantization
