#include "quantization/layers.h"

#include <map>

#include "ops/convolution/channels_last.h"
#include "ops/linear/experts.h"
#include "passes/queries.h"
#include "passes/stored_weights.h"

namespace onward::quantization {
namespace {

using Kind = Layer::Kind;

/// A smaller table would save next to nothing, and may hold numbers that must stay exact.
constexpr int64_t kLeastTableWeights = 16 << 10;
constexpr int64_t kLeastTableWidth = 32;

/// Returns the constant of floats that a value is, or is cast from, or else null.
const Tensor* constant_floats(const Value* value) {
  if (value == nullptr) return nullptr;
  const Node* cast = value->produced_by("Cast");
  const Tensor* tensor = (cast != nullptr ? cast->input(0) : value)->constant();
  const bool suits = tensor != nullptr && tensor->rank() >= 2 && tensor->size() > 0 &&
                     is_float(tensor->dtype()) && size_of(tensor->dtype()) > 1;
  return suits ? tensor : nullptr;
}

/// The first `row_axes` axes count the rows.
ops::StoredMatrix as_matrix(const Tensor& tensor, int64_t row_axes) {
  const int64_t rows = product(tensor.shape(), 0, row_axes);
  return {{tensor.reshaped({rows, tensor.size() / rows})}};
}

/// Returns the rows that a Gather picks from. Tied embeddings may be stored as the head's columns.
std::optional<ops::StoredMatrix> table_of(const Node& gather) {
  const auto moved = as_transpose(*gather.input(0));
  const Tensor* table = constant_floats(moved ? moved->source : gather.input(0));
  if (table == nullptr || table->rank() != 2 || gather.integer("axis") != 0) return std::nullopt;
  return ops::StoredMatrix{.tensors = {*table},
                           .is_transposed = moved && moved->permutation[0] == 1};
}

Value* widened_result(const Node& gather) {
  Value* rows = gather.output();
  if (rows->dtype() == DType::kFloat32 || !rows->has_one_use()) return rows;
  const Node& reader = *rows->uses()[0].node;
  return reader.is("Cast") ? reader.output() : rows;
}

void add_layers(Graph& graph, Node& node, std::vector<Layer>& layers) {
  const auto add = [&](Kind kind, size_t slot, int64_t row_axes) {
    if (const Tensor* tensor = constant_floats(node.input(slot)))
      layers.push_back({kind, &graph, &node, slot, {as_matrix(*tensor, row_axes)}});
  };
  if (node.is("Gather")) {
    const auto table = table_of(node);
    if (table && table->rows() * table->depth() >= kLeastTableWeights &&
        table->depth() >= kLeastTableWidth && widened_result(node)->dtype() == DType::kFloat32) {
      layers.push_back({Kind::kTable, &graph, &node, 0, {*table}});
    }
    return;
  }
  if (node.outputs().empty() || node.output()->dtype() != DType::kFloat32) return;
  if (node.is("MatMul")) {
    if (const auto weights = stored_operand(node))
      layers.push_back({Kind::kMatMul, &graph, &node, 1, {weights->matrix()}});
  } else if (node.is("Conv")) {
    const bool is_fixed = node.input(2) == nullptr || node.input(2)->constant() != nullptr;
    add(is_fixed && node.input(1)->constant() != nullptr ? Kind::kConv : Kind::kOther, 1, 1);
  } else if (node.is("ConvTranspose")) {
    add(Kind::kOther, 1, 1);
  } else if (is_one_of(node, {"LSTM", "GRU", "RNN"})) {
    for (const size_t slot : {1, 2}) add(Kind::kOther, slot, 2);
  } else if (node.is(ops::kMoE)) {
    Layer layer = {Kind::kExperts, &graph, &node, 2, {}};
    for (size_t slot = 2; node.input(slot) != nullptr; slot += 2) {
      const Tensor* stack = constant_floats(node.input(slot));
      if (stack == nullptr || stack->rank() != 3) return;
      layer.matrices.push_back(as_matrix(*stack, 2));
    }
    layers.push_back(std::move(layer));
  }
}

}  // namespace

int64_t Layer::weight_count() const {
  int64_t count = 0;
  for (const ops::StoredMatrix& each : matrices) count += each.rows() * each.depth();
  return count;
}

std::string Layer::name() const {
  const Value* weights = node->input(slot);
  while (weights->producer() != nullptr) weights = weights->producer()->input(0);
  // Weights that keep a module's name say more than a node that is named after its whole block.
  if (weights->name.ends_with(".weight") && (weights->uses().size() == 1 || kind == Kind::kTable))
    return weights->name.substr(0, weights->name.size() - 7);
  return node->name.empty() ? result()->name : node->name;
}

Value* Layer::result() const {
  if (kind == Kind::kTable) return widened_result(*node);
  const auto used = std::ranges::find_if(node->outputs(), &Value::is_used);
  return used != node->outputs().end() ? *used : node->output();
}

Ints Layer::to_channels_last() const {
  return kind == Kind::kConv ? ops::to_channels_last(node->input(1)->rank()) : Ints();
}

int64_t Layer::taps() const {
  return kind == Kind::kConv ? product(node->input(1)->constant()->shape(), 2) : 1;
}

Node* Layer::bias_node() const {
  const Value& y = *node->output();
  Node* add = kind == Kind::kMatMul && y.has_one_use() ? y.uses()[0].node : nullptr;
  if (add == nullptr || !add->is("Add")) return nullptr;
  const Tensor* other = add->input(1 - y.uses()[0].input)->constant();
  return other != nullptr && other->shape() == Shape{matrix().rows()} ? add : nullptr;
}

Value* Layer::bias() const {
  if (kind == Kind::kConv) return node->input(2);
  const Node* add = bias_node();
  return add != nullptr ? add->input(add->input(0) == node->output() ? 1 : 0) : nullptr;
}

std::vector<Layer> find_layers(Graph& graph) {
  std::vector<Layer> layers;
  graph.for_each_graph([&](Graph& each) {
    for (Node& node : each.nodes()) add_layers(each, node, layers);
  });
  return layers;
}

std::map<std::string, int64_t> index_limits(const Model& model) {
  std::map<std::string, int64_t> limits;
  for (const Node& node : model.graph->nodes()) {
    const auto table = node.is("Gather") ? table_of(node) : std::nullopt;
    if (!table) continue;
    const Value* indices = node.input(1);
    while (const Node* source = indices->producer()) {
      if (!source->op().is(kView) && !source->is("Cast")) break;
      indices = source->input(0);
    }
    if (std::ranges::count(model.graph->inputs(), indices) == 0) continue;
    int64_t& limit = limits.try_emplace(indices->name, INT64_MAX).first->second;
    limit = std::min(limit, table->rows());
  }
  return limits;
}

Tensor read_rows(const ops::StoredMatrix& matrix, Team& team) {
  constexpr int64_t kRows = 16;
  const int64_t rows = matrix.rows();
  const int64_t depth = matrix.depth();
  Tensor all(DType::kFloat32, {rows, depth});
  team.for_each(ceil_div(rows, kRows), static_cast<double>(all.size()), [&](int64_t i, int) {
    matrix.read_floats(i * kRows, std::min(rows, (i + 1) * kRows),
                       all.data<float>() + i * kRows * depth);
  });
  matrix.release(0, rows);
  return all;
}

std::vector<std::vector<size_t>> group_by_input(const std::vector<Layer>& layers,
                                                FunctionRef<bool(size_t)> select) {
  std::vector<std::vector<size_t>> groups;
  std::map<std::pair<const Value*, Kind>, size_t> numbers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    if (!layer.is_product() || layer.graph->is_nested() || !select(i)) continue;
    const auto [entry, is_new] = numbers.try_emplace({layer.input(), layer.kind}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(i);
  }
  return groups;
}

}  // namespace onward::quantization
