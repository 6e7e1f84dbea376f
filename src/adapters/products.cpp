#include "adapters/products.h"

#include <algorithm>
#include <map>

#include "ops/linear/projection.h"
#include "ops/quantized/block_quantization.h"
#include "passes/queries.h"

namespace onward::adapters {
namespace {

using IsWeight = FunctionRef<bool(const Value&)>;

bool is_stored_matrix(const Value& value, IsWeight is_weight) {
  const auto shape = value.facts.static_shape();
  return value.producer() == nullptr && (value.constant() != nullptr || is_weight(value)) &&
         shape && shape->size() == 2 && product(*shape) > 0;
}

/// Follows an operand back to the matrices that it is made of. Returns whether it is made of
/// nothing else.
bool trace_weights(Value* operand, bool is_transposed, IsWeight is_weight, Product& found) {
  const Node* node = operand->producer();
  if (node == nullptr) {
    if (!is_stored_matrix(*operand, is_weight) ||
        !(found.is_quantized || is_float(operand->dtype())) ||
        (!found.weights.empty() && (found.is_transposed != is_transposed || found.is_quantized)))
      return false;
    found.weights.push_back(operand);
    found.is_transposed = is_transposed;
    return true;
  }
  if (node->is("Concat")) {
    return resolve_axis(node->integer("axis"), 2) == (is_transposed ? 1 : 0) &&
           std::ranges::all_of(node->inputs(), [&](Value* part) {
             return trace_weights(part, is_transposed, is_weight, found);
           });
  }
  found.is_quantized |= node->is("DequantizeLinear");
  const bool swaps = node->is("Transpose") && node->ints("perm") != Ints{0, 1};
  return is_one_of(*node, {"Cast", "DequantizeLinear", "Identity", "Transpose"}) &&
         trace_weights(node->input(0), is_transposed != swaps, is_weight, found);
}

/// Takes the module's path from a name such as "a.b.weight", "a.b.weight_Q4" or "a.b.qweight".
std::string module_named_by(const Value& weight, const Node& node) {
  for (const std::string_view suffix : {".weight", ".qweight"}) {
    const size_t end = weight.name.rfind(suffix);
    if (end == std::string::npos) continue;
    std::string name = weight.name.substr(0, end);
    // onnxruntime-genai's builder adds the operator, and has its own name for attention.
    if (const size_t op = name.rfind(".MatMul"); op != std::string::npos) {
      name.resize(op);
      if (const size_t at = name.rfind(".attn."); at != std::string::npos)
        name.insert(at + 1, "self_");
    }
    return name;
  }
  const std::string around = module_around(weight);
  return !around.empty() ? around : !weight.name.empty() ? weight.name : node.name;
}

bool reaches_output(const Value& value) {
  if (value.is_graph_output()) return true;
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const auto is_small = [&](const Value* x) {
      return x == nullptr || x == &value || x->rank() == 0 || x->rank() == 1;
    };
    return (use.node->op().is(kElementwise) || use.node->is("Identity")) &&
           std::ranges::all_of(use.node->inputs(), is_small) && reaches_output(*use.node->output());
  });
}

std::optional<Product> as_product(Node& node, IsWeight is_weight) {
  Product found = {&node};
  if (node.is(ops::kMatMulNBits)) {
    found = {.node = &node,
             .weights = {node.input(ops::kNBitsCodes)},
             .is_quantized = true,
             .inputs = node.integer("K")};
    found.modules = {{module_named_by(*found.weights[0], node), 0, node.integer("N")}};
    return found;
  }
  if (node.is(ops::kProject) && node.input(ops::kProjectChoices) == nullptr) {
    const ops::Projection projection = ops::Projection::of(node);
    found = {&node, projection.tensors, projection.is_transposed};
  } else {
    const bool is_gemm = node.is("Gemm") && !node.flag("transA") && node.real("alpha") == 1;
    if ((!is_gemm && !node.is("MatMul")) || !is_float(node.input(0)->dtype()) ||
        !trace_weights(node.input(1), !is_gemm || !node.flag("transB"), is_weight, found))
      return std::nullopt;
  }
  for (const Value* weight : found.weights) {
    found.inputs = weight->dim(found.is_transposed ? 0 : 1).value();
    found.modules.push_back({module_named_by(*weight, node),
                             found.modules.empty() ? 0 : found.outputs(),
                             weight->dim(found.is_transposed ? 1 : 0).value()});
  }
  return found;
}

/// Exporters make one matrix of the queries', keys' and values'. The layer's last product says how
/// wide the queries are.
void separate_joined_attention(Product& joined, const std::vector<Product>& all) {
  const std::string name = joined.modules[0].name;
  const bool is_builders = joined.weights[0]->name.find("qkv_proj.MatMul") != std::string::npos;
  if (joined.modules.size() > 1 || (!is_builders && !name.ends_with(".q_proj"))) return;
  const std::string layer = name.substr(0, name.rfind('.') + 1);
  const auto last = std::ranges::find_if(
      all, [&](const Product& each) { return each.modules[0].name == layer + "o_proj"; });
  const int64_t queries = last != all.end() ? last->inputs : joined.outputs();
  const int64_t keys = (joined.outputs() - queries) / 2;
  // A q_proj that is just twice as wide also has the gates of its heads.
  if (keys <= 0 || queries + 2 * keys != joined.outputs() ||
      std::ranges::any_of(
          all, [&](const Product& each) { return each.modules[0].name == layer + "k_proj"; }))
    return;
  joined.modules = {{layer + "q_proj", 0, queries},
                    {layer + "k_proj", queries, keys},
                    {layer + "v_proj", queries + keys, keys}};
}

/// Some files hold the names within the model's body, which transformers has under one more. It
/// also renames the body of a model that takes images.
void use_transformers_names(Product& each) {
  if (each.is_last && each.modules.size() == 1) each.modules[0].name = "lm_head";
  for (Module& module : each.modules) {
    if (module.name.starts_with("h.")) module.name.insert(0, "transformer.");
    if (module.name.starts_with("layers.")) module.name.insert(0, "model.");
    if (constexpr std::string_view kBody = "language_model.model."; module.name.starts_with(kBody))
      module.name.replace(0, kBody.size(), "model.language_model.");
  }
}

/// Modules have one name only if they have one matrix.
void tell_modules_apart(std::vector<Product>& all) {
  std::map<std::string, const Value*> owners;
  for (Product& each : all) {
    for (size_t i = 0; i < each.modules.size(); ++i) {
      const Value* weight = each.weights[std::min(i, each.weights.size() - 1)];
      std::string& name = each.modules[i].name;
      while (owners.try_emplace(name, weight).first->second != weight) name += '_';
    }
  }
}

}  // namespace

const Value* bias_of(const Value& weight) {
  if (weight.uses().empty() || !is_one_of(*weight.uses()[0].node, {"MatMul", ops::kMatMulNBits}))
    return nullptr;
  for (const auto& [next, input] : weight.uses()[0].node->output()->uses()) {
    const Value* other = next->is("Add") ? next->input(1 - input) : nullptr;
    if (other != nullptr && other->producer() == nullptr) return other;
  }
  return nullptr;
}

std::string module_around(const Value& weight) {
  constexpr std::string_view kBias = ".bias";
  if (weight.uses().empty()) return {};
  const Node& node = *weight.uses()[0].node;
  if (is_one_of(node, {"Cast", "DequantizeLinear"}) && weight.uses()[0].input == 0)
    return module_around(*node.output());
  if (const Value* bias = bias_of(weight); bias != nullptr && bias->name.ends_with(kBias))
    return bias->name.substr(0, bias->name.size() - kBias.size());
  const size_t end = node.name.rfind('/');
  if (!node.name.starts_with('/') || end == 0) return {};
  std::string module = node.name.substr(1, end - 1);
  std::ranges::replace(module, '/', '.');
  return module;
}

std::vector<Product> find_products(Graph& graph, bool is_language_model, IsWeight is_weight) {
  std::vector<Product> all;
  for (Node& node : graph.nodes()) {
    if (std::optional<Product> found = as_product(node, is_weight)) {
      found->is_last = reaches_output(*node.output());
      all.push_back(*std::move(found));
    }
  }
  for (Product& each : all) separate_joined_attention(each, all);
  if (is_language_model) std::ranges::for_each(all, use_transformers_names);
  tell_modules_apart(all);
  return all;
}

void add_to_result(Graph& graph, const Product& product, FunctionRef<Expr(Expr)> change) {
  Node& node = *product.node;
  Builder b(graph, graph.next(node));
  b.name_nodes(node.name);
  const Expr y = b(node.output());
  const Expr sum = change(b(node.input(0)).cast(DType::kFloat32)).cast(y->dtype()) + y;
  graph.replace_uses(y, sum);
  graph.set_input(*sum->producer(), 1, y);
  std::swap(sum->name, y->name);
}

}  // namespace onward::adapters
