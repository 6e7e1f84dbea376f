#include "quantization/scaling.h"

#include <set>

#include "graph/builder.h"
#include "passes/queries.h"

namespace onward::quantization {
namespace {

class StreamFinder {
 public:
  StreamFinder(const std::vector<Layer>& layers, const Layer& start)
      : layers_(layers),
        channels_(start.input_channels()),
        are_first_(start.kind == Layer::Kind::kConv),
        open_{start.input()} {}

  std::optional<Stream> find() {
    while (!open_.empty()) {
      const Value& value = *open_.back();
      open_.pop_back();
      if (!seen_.insert(&value).second) continue;
      if (value.is_graph_output() || value.producer() == nullptr ||
          value.dim(are_first_ ? 1 : -1) != channels_ || !add_producer(value)) {
        return std::nullopt;
      }
      for (const auto& [node, input] : value.uses()) {
        if (!node->op().is(kReadsShape) && !add_reader(*node, input)) return std::nullopt;
      }
    }
    return stream_;
  }

 private:
  /// Returns the place of the product that `is_wanted` picks, if its channels are the stream's.
  std::optional<size_t> product_where(FunctionRef<bool(const Layer&)> is_wanted) const {
    const auto layer = std::ranges::find_if(
        layers_, [&](const Layer& each) { return each.is_product() && is_wanted(each); });
    if (layer == layers_.end() || !can_scale(*layer)) return std::nullopt;
    if ((layer->kind == Layer::Kind::kConv) != are_first_ && layer->input()->rank() != 2)
      return std::nullopt;
    return layer - layers_.begin();
  }

  bool is_affine_norm(const Node& node) const {
    const auto is_vector = [&](const Value* x) {
      return x == nullptr || (x->constant() != nullptr && x->dtype() == DType::kFloat32 &&
                              x->constant()->shape() == Shape{channels_});
    };
    return !are_first_ && is_one_of(node, {"LayerNormalization", "RMSNormalization"}) &&
           node.outputs().size() == 1 && is_vector(node.input(1)) && is_vector(node.input(2));
  }

  /// Returns how many of a node's first inputs carry their factors to its output.
  size_t carried_inputs(const Node& node) const {
    if (node.outputs().size() != 1) return 0;
    if (node.is("Add")) return node.input(0)->rank() == node.input(1)->rank() ? 2 : 0;
    if (is_one_of(node, {"Relu", "LeakyRelu"})) return 1;
    if (!are_first_) return 0;
    if (is_one_of(node, {"MaxPool", "AveragePool", "GlobalAveragePool"})) return 1;
    if (node.is("ReduceMean") && node.input(1) != nullptr && node.input(1)->constant() != nullptr) {
      const Ints axes = node.input(1)->constant()->to_ints();
      const auto is_spatial = [&](int64_t axis) {
        return (axis < 0 ? axis + node.input(0)->rank() : axis) >= 2;
      };
      return !axes.empty() && std::ranges::all_of(axes, is_spatial) ? 1 : 0;
    }
    if (!node.op().is(kView) || node.output()->rank() != 2 || node.input(0)->rank() < 2) return 0;
    const Dims& shape = node.input(0)->shape();
    return std::all_of(shape.begin() + 2, shape.end(), [](const Dim& x) { return x == 1; }) ? 1 : 0;
  }

  /// Returns whether the node passes on the factors of this input. If so, its values join.
  bool add_passage(const Node& node, size_t input) {
    const size_t carried = carried_inputs(node);
    if (input >= carried) return false;
    for (size_t i = 0; i < carried; ++i) open_.push_back(node.input(i));
    open_.push_back(node.output());
    return true;
  }

  bool add_producer(const Value& value) {
    Node* node = value.producer();
    const auto writer = product_where([&](const Layer& layer) {
      return (layer.bias_node() != nullptr ? layer.bias_node() : layer.node) == node;
    });
    if (writer) {
      stream_.writers.push_back(*writer);
    } else if (is_affine_norm(*node)) {
      stream_.norms.push_back(node);
    } else {
      return add_passage(*node, 0);
    }
    return true;
  }

  bool add_reader(const Node& node, size_t input) {
    const auto reader = product_where([&](const Layer& layer) { return layer.node == &node; });
    if (reader) stream_.readers.push_back(*reader);
    return reader || add_passage(node, input);
  }

  const std::vector<Layer>& layers_;
  int64_t channels_;
  /// Says whether the channels are on axis 1, and not on the last.
  bool are_first_;
  std::vector<const Value*> open_;
  std::set<const Value*> seen_;
  Stream stream_;
};

void replace_constant(Graph& graph, Node& node, size_t slot, Tensor tensor) {
  graph.set_input(node, slot, graph.add_constant(std::move(tensor), node.input(slot)->name));
}

void divide_vector(Graph& graph, Node& node, size_t slot, std::span<const float> divisors) {
  if (node.input(slot) == nullptr) return;
  const Tensor vector = node.input(slot)->constant()->clone();
  for (size_t c = 0; c < divisors.size(); ++c) vector.data<float>()[c] /= divisors[c];
  replace_constant(graph, node, slot, vector);
}

/// Multiplies each weight by the factors of its input channel and of its output channel.
void scale_weights(Layer& layer, std::span<const float> inputs, std::span<const float> outputs) {
  const Tensor& old = *layer.node->input(1)->constant();
  const Tensor weights = old.clone();
  old.release_pages();
  float* next = weights.data<float>();
  if (layer.kind == Layer::Kind::kMatMul) {
    for (const float input : inputs) {
      for (const float output : outputs) *next++ *= input * output;
    }
  } else {
    const int64_t taps = layer.taps();
    const int64_t width = layer.matrix().depth() / taps;
    for (int64_t row = 0; row < std::ssize(outputs); ++row) {
      for (const float input : inputs.subspan(layer.first_channel(row), width)) {
        for (int64_t tap = 0; tap < taps; ++tap) *next++ *= input * outputs[row];
      }
    }
  }
  Tensor& stored = layer.matrices[0].tensors[0];
  stored = weights.reshaped(stored.shape());
  replace_constant(*layer.graph, *layer.node, 1, weights);
}

}  // namespace

bool can_scale(const Layer& layer) {
  const Value& weights = *layer.node->input(1);
  return weights.constant() != nullptr && has_one_reader(weights);
}

std::optional<Stream> find_stream(const std::vector<Layer>& layers, size_t reader) {
  return StreamFinder(layers, layers[reader]).find();
}

void divide_stream(std::vector<Layer>& layers, const Stream& stream,
                   std::span<const float> divisors) {
  const Layer& first = layers[stream.readers[0]];
  Graph& graph = *first.graph;
  std::vector<float> inverses(divisors.size());
  std::ranges::transform(divisors, inverses.begin(), [](float x) { return 1 / x; });
  for (const size_t i : stream.readers)
    scale_weights(layers[i], divisors, std::vector<float>(layers[i].matrix().rows(), 1));
  for (const size_t i : stream.writers) {
    Layer& layer = layers[i];
    scale_weights(layer, std::vector<float>(layer.input_channels(), 1), inverses);
    if (Node* add = layer.bias_node()) {
      divide_vector(graph, *add, add->input(0) == layer.bias() ? 0 : 1, divisors);
    } else {
      divide_vector(graph, *layer.node, 2, divisors);
    }
  }
  for (Node* norm : stream.norms) {
    for (const size_t slot : {1, 2}) divide_vector(graph, *norm, slot, divisors);
  }
  if (stream.writers.empty() && stream.norms.empty()) {
    Shape shape(first.node->input(1)->rank() - 1, 1);
    shape[0] = std::ssize(inverses);
    Builder b(graph, first.node);
    const Expr divided = b(first.input()) * b.constant(Tensor::of(inverses, shape));
    for (const size_t i : stream.readers) graph.set_input(*layers[i].node, 0, divided);
  }
  graph.erase_dead_nodes();
}

}  // namespace onward::quantization
