#include "training/head.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/quantized/block_quantization.h"
#include "passes/queries.h"
#include "training/file_edits.h"

namespace onward::training {
namespace {

/// Averages [batch, token, feature] over the tokens. A mask holds zeros and ones, so its product
/// with itself counts them.
std::string mean_of_tokens(NodeWriter& w, const std::string& tokens, const std::string& mask,
                           DType dtype) {
  const std::string row = w.node("Reshape", {w.node("Cast", {mask}, {{"to", dtype}}),
                                             w.constant("head/shape", Tensor::of(Ints{0, 1, -1}))});
  const std::string count =
      w.node("MatMul", {row, w.node("Transpose", {row}, {{"perm", Ints{0, 2, 1}}})});
  const std::string one = w.constant("head/one", Tensor::scalar(1.0).cast(dtype));
  return w.node("Flatten",
                {w.node("Div", {w.node("MatMul", {row, tokens}), w.node("Max", {count, one})})});
}

std::string mean_of_pixels(NodeWriter& w, const std::string& images) {
  return w.node("Flatten", {w.node("GlobalAveragePool", {images})});
}

std::string mask_of(const onnx::GraphMessage& graph, const HeadSettings& head) {
  const std::string name = head.mask.value_or("attention_mask");
  const bool exists = std::ranges::count(graph.inputs, name, &Port::name) > 0;
  require(exists || !head.mask, "the head's mask '{}' is not an input of the model", name);
  return exists ? name : "";
}

const Value* source_through(std::initializer_list<std::string_view> ops, const Value* value) {
  while (value->producer() != nullptr && is_one_of(*value->producer(), ops))
    value = value->producer()->input(0);
  return value;
}

bool is_initializer(const onnx::GraphMessage& graph, const Value* value) {
  value = source_through({"Cast", "DequantizeLinear", "Identity", "Reshape", "Transpose"}, value);
  return value->constant() != nullptr ||
         std::ranges::count(graph.initializers, value->name, &onnx::NamedTensor::name) > 0;
}

std::optional<LastLayer> as_linear_layer(const onnx::GraphMessage& graph, const Node* node) {
  if (node != nullptr && node->is("Add")) {
    const int bias = is_initializer(graph, node->input(1)) ? 1 : 0;
    node = is_initializer(graph, node->input(bias)) ? node->input(1 - bias)->producer() : nullptr;
  }
  if (node == nullptr || node->input(1) == nullptr || !is_initializer(graph, node->input(1)))
    return std::nullopt;
  const Value* x = node->input(0);
  if (node->is(ops::kMatMulNBits)) return LastLayer{x, node->integer("K"), node->integer("N")};
  const Shape shape = node->input(1)->facts.static_shape().value_or(Shape());
  if (node->is("Conv") && shape.size() > 2 && product(shape, 2) == 1 && node->integer("group") == 1)
    return LastLayer{x, shape[1], shape[0], true};
  const bool is_gemm = node->is("Gemm") && !node->flag("transA");
  if ((!is_gemm && !node->is("MatMul")) || shape.size() != 2) return std::nullopt;
  const bool has_rows = is_gemm && node->flag("transB");
  return LastLayer{x, shape[has_rows ? 1 : 0], shape[has_rows ? 0 : 1]};
}

/// Describes what a head reads, with a shape whenever either the IR or the file has one.
Port features_port(Port port, const Value& value) {
  if (value.rank() >= 0 && (!port.shape || std::ssize(*port.shape) != value.rank()))
    port.shape.emplace(value.rank());
  for (int64_t axis = 1; axis < value.rank(); ++axis) {
    if (value.dim(axis).is_constant()) port.shape->at(axis) = value.dim(axis).value();
  }
  port.type = value.facts.type;
  return port;
}

Port features_port(Port port, const LastLayer& layer) {
  port.name = layer.features->name;
  if (layer.convolves) port.shape.value().resize(4);
  port = features_port(std::move(port), *layer.features);
  (layer.convolves ? port.shape.value()[1] : port.shape.value().back()) = layer.width;
  return port;
}

}  // namespace

Tensor random_weights(const Shape& shape, int64_t features, RandomStream random, uint64_t first) {
  Tensor weights(DType::kFloat32, shape);
  const double bound = 1 / std::sqrt(static_cast<double>(features));
  for (int64_t i = 0; i < weights.size(); ++i) {
    weights.data<float>()[i] =
        static_cast<float>((2 * to_unit_interval(random.bits(first + i)[0]) - 1) * bound);
  }
  return weights;
}

std::optional<LastLayer> find_last_layer(const onnx::GraphMessage& graph, const Value& output) {
  const Value* scores = source_through(
      {"Cast", "Flatten", "Identity", "LogSoftmax", "Reshape", "Sigmoid", "Softmax", "Squeeze"},
      &output);
  // Some networks score each pixel, and then average.
  const bool pools = scores->produced_by("GlobalAveragePool") != nullptr;
  if (pools) scores = source_through({"Relu"}, scores->producer()->input(0));
  const std::optional<LastLayer> layer = as_linear_layer(graph, scores->producer());
  if (!layer || output.rank() > (layer->convolves ? 2 : 3) ||
      differ(output.dim(-1), layer->classes))
    return std::nullopt;
  // The importer adds values of its own, which a node of the file cannot read.
  const bool is_named = std::ranges::any_of(graph.nodes, [&](const onnx::NodeMessage& node) {
    return std::ranges::count(node.outputs, layer->features->name) > 0;
  });
  const bool is_input = layer->features->producer() == nullptr;
  return (is_named || is_input) && !layer->features->name.empty() ? layer : std::nullopt;
}

AddedHead add_head(onnx::ModelMessage& model, size_t output, const Value& result,
                   const HeadSettings& head, RandomStream random) {
  onnx::GraphMessage& graph = model.graph;
  model.metadata.custom.erase(kLabelsKey);
  AddedHead added;
  Port port = features_port(graph.outputs[output], result);
  const auto layer = head.replaces && port.shape ? find_last_layer(graph, result) : std::nullopt;
  if (layer && (!layer->convolves || head.pooling == Pooling::kMean)) {
    port = features_port(std::move(port), *layer);
    added.original = graph;
    added.replaced_classes = layer->classes;
    graph.outputs = {port};
    added.original->initializers = prune(model);
  }
  const DType dtype = port.type.dtype;
  const int64_t rank = port.shape ? std::ssize(*port.shape) : -1;
  const bool has_pixels = rank > 3 && head.pooling == Pooling::kMean;
  require(is_float(dtype) && rank >= 2 && (rank <= 3 || head.pooling != Pooling::kFirst),
          "a head needs floats of shape [batch, features], [batch, tokens, features] or, with mean "
          "pooling, [batch, channels, ...], but '{}' is a {} of {}",
          port.name, port.type, port.shape_text());
  const int64_t axis = has_pixels ? 1 : rank - 1;
  const auto* size = std::get_if<int64_t>(&port.shape.value()[axis]);
  require(size != nullptr && *size > 0,
          "a head needs to know the size of axis {} of '{}'; declare it in the model", axis,
          port.name);

  const size_t own_initializers = graph.initializers.size();
  NodeWriter w(graph, "head/");
  std::string pooled = port.name;
  if (has_pixels) {
    pooled = mean_of_pixels(w, pooled);
  } else if (rank == 3 && head.pooling == Pooling::kFirst) {
    pooled = w.node("Gather", {pooled, w.constant("head/first", Tensor::scalar(int64_t{0}))},
                    {{"axis", 1}});
  } else if (rank == 3 && head.pooling == Pooling::kMean) {
    const std::string mask = mask_of(graph, head);
    pooled = !mask.empty()
                 ? mean_of_tokens(w, pooled, mask, dtype)
                 : mean_of_pixels(w, w.node("Transpose", {pooled}, {{"perm", Ints{0, 2, 1}}}));
  }
  added.weights = {
      w.constant("head.weight", random_weights({*size, head.outputs}, *size, random).cast(dtype)),
      w.constant("head.bias", Tensor::zeros(dtype, {head.outputs}))};
  const std::string product = w.node("MatMul", {pooled, added.weights[0]});
  Port logits = {w.node("Add", {product, added.weights[1]}, {}, "logits"), port.type, port.shape};
  if (head.pooling != Pooling::kNone) logits.shape.value().resize(2);
  logits.shape.value().back() = head.outputs;
  graph.outputs = {logits};
  for (const onnx::NamedTensor& each : std::span(graph.initializers).subspan(own_initializers))
    added.initializers.insert(each.name);
  return added;
}

}  // namespace onward::training
