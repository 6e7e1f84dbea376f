#include "training/frozen_weights.h"

#include "base/hash.h"
#include "base/system/os.h"
#include "graph/ports.h"
#include "ops/decomposition.h"
#include "ops/linear/projection.h"
#include "ops/quantized/block_quantization.h"
#include "training/ties.h"

#include <bit>

namespace onward::training {
namespace {

using adapters::Product;
using Coding = ops::StoredMatrix::Coding;

constexpr int64_t kRoundedInputAccuracy = 4;

std::pair<Strings, bool> key_of(const Product& product) {
  Strings names;
  for (const Value* weight : product.weights) names.push_back(weight->name);
  return {names, product.is_transposed};
}

std::optional<ops::StoredMatrix> stored_blocks(const Node& node) {
  const auto constant = [&](size_t i) {
    return node.input(i) != nullptr ? node.input(i)->constant() : nullptr;
  };
  const int64_t rows = node.integer("N");
  const int64_t size = node.integer("block_size");
  const auto bits = static_cast<int>(node.integer("bits"));
  const Tensor* zeros = constant(ops::kNBitsZeros);
  if (node.output()->rank() < 0 || node.input(ops::kNBitsGroups) != nullptr ||
      node.integer("K") % size != 0 || constant(ops::kNBitsCodes) == nullptr ||
      constant(ops::kNBitsScales) == nullptr ||
      (zeros == nullptr && node.input(ops::kNBitsZeros) != nullptr))
    return std::nullopt;
  const Shape blocks = {rows, node.integer("K") / size};
  ops::StoredMatrix stored = {
      {constant(ops::kNBitsCodes)->reshaped({rows, node.integer("K") * bits / 8}),
       constant(ops::kNBitsScales)->reshaped(blocks)},
      Coding::kIntegers,
      false,
      bits,
      size};
  if (zeros != nullptr) {
    stored.tensors.push_back(is_float(zeros->dtype())
                                 ? zeros->reshaped(blocks)
                                 : ops::unpacked_zero_points(*zeros, blocks, bits));
  }
  return stored;
}

/// Returns what a Gemm or a MatMulNBits adds to its product, or null.
Value* addend_of(Builder& b, const Node& node) {
  Value* addend = node.input(node.is("Gemm") ? 2 : size_t{ops::kNBitsBias});
  if (addend == nullptr) return nullptr;
  if (!node.is("Gemm")) return b(addend).reshape({-1});
  return node.real("beta") != 1 ? b(addend) * node.real("beta") : addend;
}

const Value* looking_through(std::string_view op, const Value* value) {
  while (const Node* node = value->produced_by(op)) value = node->input(0);
  return value;
}

/// A TableRead is a Gather of a table's rows, perhaps with the nodes that dequantize them.
struct TableRead {
  const Value* table;
  Value* indices;
};

const Node* gather_of_rows(const Value& value) {
  const Node* node = value.produced_by("Gather");
  return node != nullptr && node->integer("axis") == 0 ? node : nullptr;
}

/// Quantized rows count only if a product gives their codes the same meaning.
std::optional<TableRead> as_table_read(const Node& node, const std::vector<Product>& products) {
  if (node.is("Gather") && gather_of_rows(*node.output()) != nullptr) {
    const Value* table = looking_through("Cast", node.input(0));
    if (table->producer() == nullptr && is_float(table->dtype())) return {{table, node.input(1)}};
  }
  if (!node.is(ops::kDequantizeBlocks) || node.input(2) != nullptr) return std::nullopt;
  const Node* codes = gather_of_rows(*node.input(0));
  const Node* scales = gather_of_rows(*node.input(1));
  if (codes == nullptr || scales == nullptr || codes->input(1) != scales->input(1))
    return std::nullopt;
  const Value* table = looking_through("Reshape", codes->input(0));
  const auto agrees = [&](const Product& product) {
    const Node& other = *product.node;
    return other.is(ops::kMatMulNBits) && product.weights[0] == table &&
           other.input(ops::kNBitsScales) == scales->input(0) &&
           other.input(ops::kNBitsZeros) == nullptr && codes->input(0)->rank() == 2 &&
           codes->input(0)->dim(0) == product.outputs() &&
           other.integer("bits") == node.integer("bits") &&
           other.integer("block_size") == node.integer("block_size");
  };
  if (std::ranges::none_of(products, agrees)) return std::nullopt;
  return {{table, codes->input(1)}};
}

}  // namespace

uint64_t content_hash(const Tensor& tensor) {
  // One chain of multiplications would take longer than reading the file does.
  std::array<uint64_t, 8> lanes = {};
  std::string_view bytes = tensor.chars();
  for (; bytes.size() >= sizeof lanes; bytes.remove_prefix(sizeof lanes)) {
    std::array<uint64_t, 8> words;
    std::memcpy(words.data(), bytes.data(), sizeof words);
    for (size_t i = 0; i < lanes.size(); ++i)
      lanes[i] = std::rotl((lanes[i] ^ words[i]) * 0x9E3779B97F4A7C15, 29);
  }
  uint64_t hash = mix(tensor.size(), bytes);
  for (const uint64_t lane : lanes) hash = mix(hash, lane);
  return hash;
}

Tensor FrozenWeights::value(const std::string& name) const {
  if (const auto plain = plain_.find(name); plain != plain_.end()) return plain->second;
  const auto& [key, first_row, dtype, shape] = packed_.at(name);
  Team team(threads_);
  const Tensor all = packer_->unpack(matrices_.at(key), team);
  const int64_t length = all.shape()[1];
  const Tensor rows = all.part(first_row * length, {product(shape) / length, length});
  const Tensor own = key.second                 ? transposed_tensor(rows)
                     : rows.size() < all.size() ? rows.clone()
                                                : rows;
  return own.cast(dtype).reshaped(shape);
}

size_t FrozenWeights::held_bytes() const {
  size_t bytes = 0;
  for (const auto& [name, tensor] : plain_) bytes += tensor.byte_size();
  for (const auto& [key, matrix] : matrices_) bytes += matrix.tensors[0].byte_size();
  return bytes;
}

Strings FrozenWeights::names() const {
  Strings all;
  for (const auto& [name, tensor] : plain_) all.push_back(name);
  for (const auto& [name, part] : packed_) all.push_back(name);
  return all;
}

std::optional<ops::StoredMatrix> FrozenWeights::as_stored(const Product& product) const {
  if (product.node->is(ops::kMatMulNBits)) return stored_blocks(*product.node);
  ops::StoredMatrix stored = {.is_transposed = product.is_transposed};
  for (const Value* weight : product.weights) {
    const auto found = plain_.find(weight->name);
    if (product.is_quantized || found == plain_.end() ||
        product.node->input(0)->dtype() == DType::kFloat64 ||
        found->second.dtype() == DType::kFloat64)
      return std::nullopt;
    stored.tensors.push_back(found->second);
  }
  return stored;
}

void FrozenWeights::pack(Model model, onnx::GraphMessage& message, const SessionConfig& config) {
  packer_ = config.providers.back()->create_packer();
  threads_ = config.threads > 0 ? config.threads : default_thread_count();
  const std::vector<Product> products = adapters::find_products(
      *model.graph, false, [&](const Value& value) { return has(value.name); });
  std::map<Key, ops::StoredMatrix> unpacked;
  for (const Product& product : products) {
    const Key key = key_of(product);
    const auto codes =
        std::ranges::find(message.initializers, key.first[0], &onnx::NamedTensor::name);
    std::optional<ops::StoredMatrix> stored =
        packer_ && !unpacked.contains(key) ? as_stored(product) : std::nullopt;
    if (!stored || (product.is_quantized && codes == message.initializers.end())) continue;
    if (product.is_quantized) {
      add(codes->name, std::move(codes->tensor));
      message.initializers.erase(codes);
    }
    // This stands in for the packed matrix, to show which tensors are still read beside it.
    matrices_[key] = {
        {Tensor(DType::kFloat32, {0}), Tensor::of(Ints{stored->rows(), stored->depth()})},
        Coding::kPacked};
    unpacked[key] = *std::move(stored);
  }
  replace_readers(*model.graph, products);
  std::set<std::string> still_read;
  for (const Product& product : products) {
    for (const Value* weight : product.weights) {
      if (weight->is_used()) still_read.insert(weight->name);
    }
  }
  model = {};

  Team team(threads_);
  while (!unpacked.empty()) {
    const auto entry = unpacked.extract(unpacked.begin());
    const auto& [names, is_transposed] = entry.key();
    matrices_[entry.key()] = packer_->pack(entry.mapped(), team);
    int64_t row = 0;
    for (size_t i = 0; i < names.size();
         row += entry.mapped().tensors[i++].shape()[is_transposed ? 1 : 0]) {
      if (still_read.contains(names[i]) || !plain_.contains(names[i])) continue;
      const Tensor tensor = plain_.extract(names[i]).mapped();
      packed_[names[i]] = {entry.key(), row, tensor.dtype(), tensor.shape()};
    }
  }
  for (auto& [name, tensor] : plain_) std::exchange(tensor, tensor.owned()).release_pages();
  os::trim_heap();
}

void FrozenWeights::unpack(FunctionRef<bool(const std::string&)> is_wanted) {
  for (auto matrix = matrices_.begin(); matrix != matrices_.end();) {
    const Strings& names = matrix->first.first;
    if (std::ranges::none_of(names, is_wanted)) {
      ++matrix;
      continue;
    }
    for (const std::string& name : names) {
      add(name, value(name));
      packed_.erase(name);
    }
    matrix = matrices_.erase(matrix);
  }
}

void FrozenWeights::declare(onnx::GraphMessage& graph,
                            FunctionRef<bool(const std::string&)> is_wanted) const {
  for (const auto& [name, tensor] : plain_) {
    if (is_wanted(name)) graph.initializers.push_back({name, tensor});
  }
  for (const auto& [name, part] : packed_) {
    graph.inputs.push_back(
        {name, {part.dtype}, std::vector<DeclaredDim>(part.shape.begin(), part.shape.end())});
  }
}

void FrozenWeights::replace_readers(Graph& graph, const std::vector<Product>& products) const {
  std::map<Key, ops::Projection> projections;
  const auto projection_of = [&](const Key& key) -> const ops::Projection& {
    ops::Projection& own = projections[key];
    own.coding = Coding::kPacked;
    for (size_t i = own.tensors.size(); i < 2; ++i)
      own.tensors.push_back(graph.add_constant(matrices_.at(key).tensors[i], key.first[0]));
    return own;
  };
  for (const Product& product : products) {
    if (!matrices_.contains(key_of(product)) || product.node->output()->dtype() == DType::kFloat64)
      continue;
    Node& node = *product.node;
    Builder b(graph, &node);
    ops::Projection projection = projection_of(key_of(product));
    projection.rounds_input =
        node.is(ops::kMatMulNBits) && node.integer("accuracy_level") == kRoundedInputAccuracy;
    const Expr y = projection.apply(b(node.input(0)).cast(DType::kFloat32));
    graph.replace_uses(node.output(),
                       ops::plus(y.cast(node.output()->dtype()), addend_of(b, node)));
  }
  for (Node& node : graph.nodes()) {
    const std::optional<TableRead> read = as_table_read(node, products);
    if (!read) continue;
    const Key key = {{read->table->name}, false};
    if (!matrices_.contains(key)) continue;
    Builder b(graph, &node);
    const Expr rows = projection_of(key).look_up(b(read->indices).cast(DType::kInt64));
    graph.replace_uses(node.output(), rows.cast(node.output()->dtype()));
  }
  graph.erase_dead_nodes();
}

void FrozenWeights::bind(Model& model, const std::vector<Product>& products) const {
  if (matrices_.empty()) return;
  replace_readers(*model.graph, products);
  for (size_t i = model.inputs.size(); i-- > 0;) {
    const std::string name = model.inputs[i].name;
    if (!packed_.contains(name)) continue;
    Value* input = model.graph->inputs()[i];
    input->is_used() ? model.graph->make_constant(input, value(name))
                     : model.graph->remove_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace onward::training
