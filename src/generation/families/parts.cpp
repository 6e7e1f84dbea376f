#include "generation/families/parts.h"

#include "base/system/thread_pool.h"
#include "graph/inference.h"
#include "graph/ports.h"
#include "ops/decomposition.h"
#include "ops/quantized/block_quantization.h"
#include "ops/registry.h"

namespace onward::generation {
namespace {

using Target = GraphStyle::Target;

/// In 4 bits, the matrix that makes the logits would do more harm than all the others together.
constexpr int kLeastHeadBits = 8;

/// Compares them a piece at a time, so that they are never both in memory.
bool have_same_bytes(const Tensor& a, const Tensor& b) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  bool are_same = a.dtype() == b.dtype();
  for (int64_t first = 0; are_same && first < a.size(); first += kPiece) {
    const Shape piece = {std::min(kPiece, a.size() - first)};
    are_same = a.part(first, piece) == b.part(first, piece);
    for (const Tensor* each : {&a, &b}) each->part(first, piece).release_pages();
  }
  return are_same;
}

std::string cache_name(std::string pattern, const char* kind) {
  return pattern.replace(pattern.find("{}"), 2, kind);
}

std::vector<DeclaredDim> cache_shape(const CachedAttentionPart& part, const char* length) {
  return {"batch_size", part.key_heads, length, part.head_size};
}

}  // namespace

Activation read_activation(const Settings& settings, std::string_view key, const char* usual) {
  const std::string name = settings[key].string_or(usual);
  if (name == "silu" || name == "swish") return Activation::kSilu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
    return Activation::kTanhGelu;
  settings.refuse(key, name != "gelu" && name != "relu");
  return name == "gelu" ? Activation::kGelu : Activation::kRelu;
}

Parts::Parts(const WeightFiles& weights, GraphStyle style)
    : weights_(&weights),
      style_(std::move(style)),
      model_{std::make_unique<Graph>(standard_ops())},
      builder_(*model_.graph) {}

Expr Parts::input(std::string name, DType dtype, std::vector<DeclaredDim> shape) {
  const Port& port = model_.inputs.emplace_back(Port{std::move(name), {dtype}, std::move(shape)});
  return builder_(model_.graph->add_input(port.name, port.facts()));
}

void Parts::output(std::string name, Value* value, std::vector<DeclaredDim> shape) {
  model_.outputs.push_back({std::move(name), value->facts.type, std::move(shape)});
  model_.graph->add_output(value);
}

Model Parts::finish() {
  model_.graph->erase_dead_nodes();
  return std::move(model_);
}

Values Parts::node(std::string_view op, Values inputs, Attributes attributes, size_t output_count) {
  while (inputs.back() == nullptr) inputs.pop_back();
  if (style_.target != Target::kFile)
    return builder_.node(op, inputs, std::move(attributes), output_count);
  Graph& graph = *model_.graph;
  Node& added =
      graph.insert(nullptr, graph.ops()->get(op), inputs, std::move(attributes), output_count);
  infer(graph, added);
  return added.outputs();
}

Expr Parts::numbers(const std::string& name, const Shape& shape, float offset) {
  const Tensor copy = weights_->floats(name, shape).owned().cast(DType::kFloat32);
  for (float& number : copy.span<float>()) number += offset;
  return builder_(constant(offset != 0 ? copy : copy.cast(dtype()), name));
}

Value* Parts::constant(const Tensor& tensor, const std::string& name) {
  return model_.graph->add_constant(tensor, name);
}

ops::Projection Parts::matrix(Values tensors, bool is_transposed, int least_bits) const {
  return {.tensors = std::move(tensors),
          .is_transposed = is_transposed,
          .bits = style_.bits > 0 ? std::max(style_.bits, least_bits) : 0,
          .rounds_input = style_.bits > 0};
}

ops::Projection Parts::embeddings(const std::string& name, int64_t rows, int64_t width) {
  return matrix({constant(weights_->floats(name, {rows, width}), name)}, false, kLeastHeadBits);
}

ops::Projection Parts::head(const std::string& name, const ops::Projection& table, bool is_tied) {
  const Tensor& tied = *table.tensors[0]->constant();
  if (is_tied &&
      (!weights_->has(name) || have_same_bytes(weights_->floats(name, tied.shape()), tied)))
    return table;
  return embeddings(name, tied.shape()[0], tied.shape()[1]);
}

ops::BlockRows Parts::read_blocks(const ops::StoredMatrix& stored) const {
  Team team(style_.threads);
  ops::BlockRows all = stored.read_all_blocks(team);
  const size_t released = stored.release(0, stored.rows());
  if (style_.report_packed) style_.report_packed(released);
  return all;
}

const Values& Parts::rounded(const ops::Projection& matrix) {
  Values& known = rounded_[matrix.tensors];
  if (!known.empty()) return known;
  const ops::StoredMatrix stored = matrix.matrix();
  const ops::BlockRows all = read_blocks(stored);
  const int64_t blocks = ceil_div(stored.depth(), stored.code_block());
  const std::string& name = matrix.tensors[0]->name;
  const Shape shape = {stored.rows(), blocks, stored.code_block() * stored.code_bits() / 8};
  return known = {constant(Tensor::of(all.codes, shape), name + ".codes"),
                  constant(Tensor::of(all.scales, {stored.rows(), blocks}).cast(dtype()),
                           name + ".scales")};
}

Expr Parts::look_up(const ops::Projection& table, Expr indices) {
  if (style_.target == Target::kCpu) return table.look_up(indices.cast(DType::kInt64));
  if (table.bits == 0) return ops::gather(builder_(table.tensors[0]), indices).cast(dtype());
  const Values& blocks = rounded(table);
  const ops::StoredMatrix stored = table.matrix();
  const Expr codes = builder_(blocks[0]).reshape({stored.rows(), -1});
  const Expr rows = builder_(node("com.microsoft.GatherBlockQuantized", {codes, indices, blocks[1]},
                                  {{"bits", table.bits}, {"block_size", stored.code_block()}})[0]);
  return stored.depth() % stored.code_block() == 0 ? rows : rows.slice(-1, 0, stored.depth());
}

Expr Parts::project(Expr x, const ops::Projection& matrix) {
  if (style_.target == Target::kCpu) return matrix.apply(x);
  if (matrix.bits > 0) {
    const Values& blocks = rounded(matrix);
    return ops::multiply_blocks(x, blocks[0], blocks[1], matrix.matrix().depth(), matrix.bits);
  }
  Values parts;
  for (Value* tensor : matrix.tensors) parts.push_back(builder_(tensor).cast(dtype()));
  const Expr whole =
      parts.size() > 1 ? builder_.concat(parts, matrix.is_transposed ? 1 : 0) : builder_(parts[0]);
  return x.with("MatMul", matrix.is_transposed ? whole : whole.transpose({1, 0}));
}

Expr Parts::linear(Expr x, int64_t inputs, const std::vector<LinearModule>& modules,
                   bool is_transposed) {
  Values tensors;
  std::vector<float> biases;
  for (const auto& [name, outputs, has_bias] : modules) {
    const Shape shape = is_transposed ? Shape{inputs, outputs} : Shape{outputs, inputs};
    tensors.push_back(constant(weights_->floats(name + ".weight", shape), name + ".weight"));
    const Tensor bias = has_bias
                            ? numbers(name + ".bias", {outputs})->constant()->cast(DType::kFloat32)
                            : Tensor::zeros(DType::kFloat32, {outputs});
    std::ranges::copy(bias.span<float>(), std::back_inserter(biases));
  }
  const Expr y = project(x, matrix(std::move(tensors), is_transposed));
  if (std::ranges::none_of(modules, &LinearModule::has_bias)) return y;
  return y + builder_(constant(Tensor::of(biases).cast(dtype()), modules[0].name + ".bias"));
}

Expr Parts::norm(Expr x, const Norm& kind, const std::string& name, int64_t width) {
  const Expr scale = numbers(name + ".weight", {width}, kind.offset);
  const Attributes attributes = {{"epsilon", kind.epsilon}};
  if (!kind.centres) return builder_.op("RMSNormalization", {x, scale}, attributes).cast(dtype());
  return builder_.op("LayerNormalization", {x, scale, numbers(name + ".bias", {width})},
                     attributes);
}

Expr Parts::activate(Expr x, Activation activation) {
  if (activation == Activation::kSilu) return x * x.then("Sigmoid");
  if (activation == Activation::kRelu) return x.then("Relu");
  return x.then("Gelu", {{"approximate", activation == Activation::kGelu ? "none" : "tanh"}});
}

Values Parts::split(Expr x, const Ints& widths, int64_t axis) {
  return builder_.node("Split", {x, builder_.ints(widths)}, {{"axis", axis}}, widths.size());
}

Expr Parts::past(const CachedAttentionPart& part, const char* kind) {
  const std::string name = cache_name(part.past, kind);
  if (Value* known = input_named(model_, name)) return builder_(known);
  return input(name, dtype(), cache_shape(part, "past_sequence_length"));
}

Expr Parts::attend(const Values& qkv, const CachedAttentionPart& part, Value* last_slots,
                   Value* total) {
  Values inputs = qkv;
  for (const char* kind : {"key", "value"}) inputs.push_back(past(part, kind));
  inputs.insert(inputs.end(), {last_slots, total, nullptr, nullptr, nullptr, nullptr, part.sinks});
  const Values results = node("com.microsoft.GroupQueryAttention", inputs,
                              {{"num_heads", part.heads},
                               {"kv_num_heads", part.key_heads},
                               {"scale", part.scale},
                               {"softcap", part.cap},
                               {"local_window_size", part.window > 0 ? part.window : -1}},
                              3);
  output(cache_name(part.present, "key"), results[1], cache_shape(part, "total_sequence_length"));
  output(cache_name(part.present, "value"), results[2], cache_shape(part, "total_sequence_length"));
  return builder_(results[0]);
}

}  // namespace onward::generation
