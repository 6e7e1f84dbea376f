#include "training/weights.h"

#include <algorithm>
#include <set>

#include "adapters/products.h"
#include "base/error.h"
#include "ops/attention/rotary.h"
#include "ops/quantized/block_quantization.h"
#include "passes/queries.h"

namespace onward::training {
namespace {

/// Evidence is what a use says about an initializer. The strongest of its uses decides.
enum class Evidence : uint8_t {
  kNone,
  kArithmetic,  ///< It is a weight, unless it looks like something else.
  kLayer,
  kStatistic,
  kShape,  ///< It must stay a constant.
};

bool is_product(const Value* value) {
  const Node* node = value->producer();
  return node != nullptr && is_one_of(*node, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

/// Returns whether the use is as a setting of its node, or for what has no gradient.
bool is_setting(const Node& node, int input) {
  if (std::ranges::none_of(node.outputs(), [](const Value* y) { return is_float(y->dtype()); })) {
    return !node.is("QuantizeLinear") || input > 0;
  }
  if (is_one_of(node, {"GRU", "LSTM", "RNN"})) return input == 5 || input == 6;
  if (node.is(ops::kMatMulNBits)) return input == ops::kNBitsScales || input == ops::kNBitsZeros;
  return (input > 0 && is_one_of(node, {"Clip", "DequantizeLinear", "Dropout", "Pad", "Pow",
                                        ops::kDequantizeBlocks, ops::kRotate})) ||
         is_one_of(node, {"Cos", "Sin"});
}

Evidence evidence_of(const Value& value, const Value& initializer, int depth = 0);

Evidence evidence_of(const Use& use, const Value& initializer, int depth) {
  const Node& node = *use.node;
  const int input = use.input;
  if (node.op().signature.decides_shape(input)) return Evidence::kShape;
  if (const int from_end = static_cast<int>(node.inputs().size()) - input;
      from_end <= node.capture_count) {
    Evidence strongest = Evidence::kNone;
    for (const auto& [name, graph] : node.subgraphs) {
      strongest = std::max(strongest,
                           evidence_of(**(graph->inputs().end() - from_end), initializer, depth));
    }
    return strongest;
  }
  if (is_setting(node, input)) return Evidence::kNone;
  if (node.op().is(kView) ||
      is_one_of(node, {"Cast", "DequantizeLinear", "Identity", "QuantizeLinear", "Transpose"})) {
    return evidence_of(*node.output(), initializer, depth + 1);
  }
  if (node.is("BatchNormalization") && input >= 3) return Evidence::kStatistic;
  if (is_product(node.output()) ||
      (input > 0 && is_one_of(node, {"BatchNormalization", "GRU", "LSTM", "LayerNormalization",
                                     "PRelu", "RMSNormalization", "RNN"})) ||
      (node.is("Add") && initializer.rank() == 1 && is_product(node.input(1 - input)))) {
    return Evidence::kLayer;
  }
  // A table of one column holds such things as the classes' weights.
  if (node.is("Gather") && initializer.rank() < 2) return Evidence::kNone;
  // Rows of a table of scales or angles are settings too.
  if (node.is("Gather") && !node.output()->uses().empty() &&
      std::ranges::all_of(node.output()->uses(), [&](const Use& next) {
        return evidence_of(next, initializer, depth + 1) == Evidence::kNone;
      }))
    return Evidence::kNone;
  // An image's colours are normalized with these.
  if (is_one_of(node, {"Div", "Sub"}) && initializer.constant()->size() <= 4)
    return Evidence::kNone;
  return Evidence::kArithmetic;
}

Evidence evidence_of(const Value& value, const Value& initializer, int depth) {
  constexpr int kMaxDepth = 16;
  if (depth > kMaxDepth) return Evidence::kArithmetic;
  Evidence strongest = Evidence::kNone;
  for (const Use& use : value.uses())
    strongest = std::max(strongest, evidence_of(use, initializer, depth));
  return strongest;
}

/// It has numbers that shut a softmax, or both zeros and ones and nothing else.
bool looks_like_mask(const Tensor& tensor) {
  constexpr int64_t kChunk = 4096;
  std::set<double> seen;
  for (int64_t first = 0; first < tensor.size(); first += kChunk) {
    const Tensor chunk(tensor.dtype(), {std::min(kChunk, tensor.size() - first)}, tensor.buffer(),
                       tensor.address().offset + first * size_of(tensor.dtype()));
    for (const double x : chunk.to_doubles()) {
      if (!(x > -9e3)) return true;
      if (x != 0 && x != 1) return false;
      seen.insert(x);
    }
  }
  return seen.size() == 2;
}

/// Exporters cannot tell a module's buffers from its parameters, but their names often do.
bool has_buffer_name(const std::string& name) {
  return std::ranges::any_of(std::array{"*inv_freq*", "*cos_cache*", "*sin_cache*",
                                        "*running_mean*", "*running_var*", "*Constant*_output_0"},
                             [&](const char* pattern) { return matches_glob(name, pattern); });
}

bool is_weight(const Value& value, Evidence evidence) {
  if (has_buffer_name(value.name)) return false;
  if (evidence == Evidence::kLayer) return value.rank() > 0;
  return evidence == Evidence::kArithmetic && value.constant()->size() > 1 &&
         !looks_like_mask(*value.constant());
}

/// Returns another name for a weight whose own an exporter has made up.
Strings aliases_of(const Value& value) {
  if (!value.name.starts_with("onnx::") && !value.name.starts_with("val_")) return {};
  const std::string module = adapters::module_around(value);
  if (module.empty()) return {};
  return {module + (value.uses()[0].input == 2 ? ".bias" : ".weight")};
}

bool is_embedding_table(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.input == 0 && (use.node->is("Gather") ||
                              (use.node->is("Cast") && is_embedding_table(*use.node->output())));
  });
}

/// Such a run would look like any other, and learn next to nothing. Quantizers often leave the
/// embeddings, which may be half of a small model, so those do not count.
void refuse_to_train_leftovers(const Values& initializers, const std::vector<Weight>& weights,
                               const Strings& head) {
  int64_t quantized = 0;
  int64_t floats = 0;
  std::set<std::string> tables;
  for (const Value* value : initializers) {
    quantized += count_quantized(*value);
    if (is_embedding_table(*value)) tables.insert(value->name);
  }
  for (const Weight& weight : weights)
    floats += weight.matches(head) || tables.contains(weight.name) ? 0 : product(weight.shape);
  require(
      quantized <= floats,
      "the model has {} quantized weights, which cannot train, and its layers have only {} others, "
      "such as "
      "their norms'; train an adapter with 'lora', or ask for the others with 'trainable' set to *",
      quantized, floats);
}

bool matches_any(const std::string& pattern, const std::vector<Weight>& weights) {
  return std::ranges::any_of(weights, [&](const Weight& each) { return each.matches({pattern}); });
}

/// Adds each BatchNormalization node that has the value among its first `inputs`, in its own graph
/// or in a subgraph.
void find_batch_norms(const Value& value, int inputs, std::set<const Node*>& found) {
  for (const auto& [node, input] : value.uses()) {
    if (node->is("BatchNormalization") && input < inputs) found.insert(node);
    if (node->is("Identity")) find_batch_norms(*node->output(), inputs, found);
    const int from_end = static_cast<int>(node->inputs().size()) - input;
    if (from_end > node->capture_count) continue;
    for (const auto& [name, graph] : node->subgraphs)
      find_batch_norms(**(graph->inputs().end() - from_end), inputs, found);
  }
}

/// A BatchNorm whose scale was frozen keeps its statistics, unless they are named themselves.
bool follows_batches(const Value& statistic, const Weight& own,
                     const std::set<const Node*>& frozen_norms, const Settings& settings) {
  if (own.matches(settings.frozen)) return false;
  if (settings.trainable && own.matches(*settings.trainable)) return true;
  std::set<const Node*> norms;
  find_batch_norms(statistic, 5, norms);
  return std::ranges::none_of(norms, [&](const Node* norm) { return frozen_norms.contains(norm); });
}

}  // namespace

bool matches_glob(std::string_view name, std::string_view pattern) {
  size_t at = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t i = 0; i < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = ++at;
      resume = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[i])) {
      ++at, ++i;
    } else if (star != std::string_view::npos) {
      at = star;
      i = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

bool Weight::matches(const Strings& patterns) const {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    const auto fits = [&](const std::string& each) { return matches_glob(each, pattern); };
    return fits(name) || std::ranges::any_of(aliases, fits);
  });
}

int64_t count_quantized(const Value& constant) {
  if (can_be_weight(constant.dtype()) || constant.rank() < 2 || constant.uses().empty()) return 0;
  const auto [reader, input] = constant.uses()[0];
  if (reader->is(ops::kMatMulNBits))
    return input == ops::kNBitsCodes ? reader->integer("K") * reader->integer("N") : 0;
  const bool holds_codes = reader->is("DequantizeLinear")
                               ? input == 0
                               : is_one_of(*reader, {"ConvInteger", "MatMulInteger"}) && input == 1;
  return holds_codes ? constant.constant()->size() : 0;
}

std::vector<Weight> choose_weights(const Values& initializers, const Settings& settings,
                                   const Strings& head, const std::vector<Weight>& replaced) {
  std::vector<Weight> weights;
  std::vector<Weight> others = replaced;
  std::vector<std::pair<size_t, const Value*>> statistics;
  std::set<const Node*> frozen_norms;
  for (const Value* value : initializers) {
    if (!can_be_weight(value->dtype())) continue;
    Weight weight = {value->name, aliases_of(*value), value->dtype(), value->constant()->shape()};
    const Evidence evidence = evidence_of(*value, *value);
    // What is no weight trains only if its very name is given.
    const bool is_named =
        settings.trainable && std::ranges::count(*settings.trainable, weight.name) > 0;
    if (evidence == Evidence::kStatistic) {
      statistics.emplace_back(weights.size(), value);
    } else if (evidence != Evidence::kShape && (is_named || is_weight(*value, evidence))) {
      const bool is_chosen =
          (settings.trainable ? weight.matches(*settings.trainable) : !settings.lora) ||
          (settings.lora && weight.matches(head));
      if (is_chosen && !weight.matches(settings.frozen)) weight.role = Weight::Role::kTrained;
      if (weight.role == Weight::Role::kFrozen) find_batch_norms(*value, 2, frozen_norms);
    } else {
      others.push_back(std::move(weight));
      continue;
    }
    weights.push_back(std::move(weight));
  }
  require_matches(settings.trainable.value_or(Strings()), weights, "'trainable'", replaced);
  // It is no mistake to freeze what would not have trained anyway.
  require_matches(settings.frozen, weights, "'frozen'", others);
  if (!settings.trainable && !settings.lora) refuse_to_train_leftovers(initializers, weights, head);
  for (const auto& [i, value] : statistics) {
    if (follows_batches(*value, weights[i], frozen_norms, settings))
      weights[i].role = Weight::Role::kStatistic;
  }
  return weights;
}

void require_matches(const Strings& patterns, const std::vector<Weight>& weights,
                     std::string_view role, const std::vector<Weight>& others) {
  constexpr size_t kShown = 8;
  for (const std::string& pattern : patterns) {
    if (matches_any(pattern, weights) || matches_any(pattern, others)) continue;
    Strings names;
    for (size_t i = 0; i < std::min(kShown, weights.size()); ++i) {
      names.push_back(
          text("'{}'", weights[i * weights.size() / std::min(kShown, weights.size())].name));
    }
    fail(ErrorCode::kInvalidArgument,
         "'{}' in {} matches none of the {} weights, which have names such as {}", pattern, role,
         weights.size(), join(names));
  }
}

}  // namespace onward::training
