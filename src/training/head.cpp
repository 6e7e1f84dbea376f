#include "training/head.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace onward::training {
namespace {

using Pooling = HeadSettings::Pooling;

class HeadWriter {
 public:
  HeadWriter(onnx::GraphMessage& graph, DType dtype) : graph_(graph), dtype_(dtype) {
    for (const Port& port : graph.inputs) taken_.insert(port.name);
    for (const auto& initializer : graph.initializers) taken_.insert(initializer.name);
    for (const auto& node : graph.nodes) taken_.insert(node.outputs.begin(), node.outputs.end());
  }

  std::string constant(std::string name, Tensor tensor) {
    return graph_.initializers
        .emplace_back(onnx::NamedTensor{fresh(std::move(name)), std::move(tensor)})
        .name;
  }

  std::string node(const std::string& op, Strings inputs, const Attributes& attributes = {},
                   const std::string& result = {}) {
    onnx::NodeMessage message = {.op = op,
                                 .inputs = std::move(inputs),
                                 .outputs = {fresh(result.empty() ? "head/" + op : result)}};
    for (const Attribute& attribute : attributes) message.attributes.push_back({attribute});
    return graph_.nodes.emplace_back(std::move(message)).outputs[0];
  }

  /// Averages [batch, token, feature] over the tokens. A mask holds zeros and ones, so its product
  /// with itself counts them.
  std::string mean_of_tokens(const std::string& tokens, const std::string& mask) {
    const std::string row = node("Reshape", {node("Cast", {mask}, {{"to", dtype_}}),
                                             constant("head/shape", Tensor::of(Ints{0, 1, -1}))});
    const std::string count =
        node("MatMul", {row, node("Transpose", {row}, {{"perm", Ints{0, 2, 1}}})});
    const std::string one = constant("head/one", Tensor::scalar(1.0).cast(dtype_));
    return node("Flatten",
                {node("Div", {node("MatMul", {row, tokens}), node("Max", {count, one})})});
  }

  std::string mean_of_pixels(const std::string& images) {
    return node("Flatten", {node("GlobalAveragePool", {images})});
  }

 private:
  std::string fresh(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  onnx::GraphMessage& graph_;
  DType dtype_;
  std::set<std::string> taken_;
};

std::string mask_of(const onnx::GraphMessage& graph, const HeadSettings& head) {
  const std::string name = head.mask.value_or("attention_mask");
  const bool exists = std::ranges::count(graph.inputs, name, &Port::name) > 0;
  require(exists || !head.mask, "the head's mask '{}' is not an input of the model", name);
  return exists ? name : "";
}

/// Draws weights as PyTorch does for a new linear layer.
Tensor random_weights(int64_t features, int64_t outputs, RandomStream random) {
  Tensor weights(DType::kFloat32, {features, outputs});
  const double bound = 1 / std::sqrt(static_cast<double>(features));
  for (int64_t i = 0; i < weights.size(); ++i) {
    weights.data<float>()[i] =
        static_cast<float>((2 * to_unit_interval(random.bits(i)[0]) - 1) * bound);
  }
  return weights;
}

}  // namespace

void add_head(onnx::ModelMessage& model, size_t output, const Value& features,
              const HeadSettings& head, RandomStream random) {
  onnx::GraphMessage& graph = model.graph;
  const Port port = graph.outputs[output];
  const int64_t rank =
      features.rank() < 0 && port.shape ? std::ssize(*port.shape) : features.rank();
  const bool has_pixels = rank > 3 && head.pooling == Pooling::kMean;
  require(is_float(features.dtype()) && rank >= 2 && (rank <= 3 || head.pooling != Pooling::kFirst),
          "a head needs floats of shape [batch, features], [batch, tokens, features] or, with mean "
          "pooling, "
          "[batch, channels, ...], but '{}' is a {} of {}",
          port.name, features.facts.type, port.shape_text());
  const int64_t axis = has_pixels ? 1 : rank - 1;
  Dim size = features.dim(axis);
  if (!size.is_constant() && port.shape && std::ssize(*port.shape) == rank) {
    if (const auto* declared = std::get_if<int64_t>(&(*port.shape)[axis])) size = *declared;
  }
  require(size.is_constant() && size.value() > 0,
          "a head needs to know the size of axis {} of '{}'; declare it in the model", axis,
          port.name);

  HeadWriter writer(graph, features.dtype());
  std::string pooled = port.name;
  if (has_pixels) {
    pooled = writer.mean_of_pixels(pooled);
  } else if (rank == 3 && head.pooling == Pooling::kFirst) {
    pooled =
        writer.node("Gather", {pooled, writer.constant("head/first", Tensor::scalar(int64_t{0}))},
                    {{"axis", 1}});
  } else if (rank == 3 && head.pooling == Pooling::kMean) {
    const std::string mask = mask_of(graph, head);
    pooled =
        !mask.empty()
            ? writer.mean_of_tokens(pooled, mask)
            : writer.mean_of_pixels(writer.node("Transpose", {pooled}, {{"perm", Ints{0, 2, 1}}}));
  }
  const Tensor weights = random_weights(size.value(), head.outputs, random).cast(features.dtype());
  const Tensor bias = Tensor::of(std::vector<float>(head.outputs)).cast(features.dtype());
  const std::string product =
      writer.node("MatMul", {pooled, writer.constant("head.weight", weights)});
  Port logits = {writer.node("Add", {product, writer.constant("head.bias", bias)}, {}, "logits"),
                 features.facts.type};
  std::vector<DeclaredDim>& shape = logits.shape.emplace(head.pooling == Pooling::kNone ? rank : 2);
  if (port.shape && std::ssize(*port.shape) == rank)
    std::copy_n(port.shape->begin(), shape.size(), shape.begin());
  shape.back() = head.outputs;
  graph.outputs = {logits};
}

}  // namespace onward::training
