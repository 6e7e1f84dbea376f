// RNN, GRU and LSTM. Each is one product over all steps, followed by the recurrence itself.

#include "ops/recurrent/recurrent.h"

#include <array>
#include <cctype>

#include "ops/families.h"

namespace onward::ops {
namespace {

struct NamedFunction {
  std::string_view name;
  int parameters;
  GateFunction defaults;
};

const NamedFunction& function_named(const std::string& name) {
  using enum GateFunction::Kind;
  static constexpr std::array<NamedFunction, 11> kAll = {{
      {"sigmoid", 0, {kSigmoid}},
      {"tanh", 0, {kTanh}},
      {"relu", 0, {kRelu}},
      {"affine", 2, {kAffine, 1, 0}},
      {"leakyrelu", 1, {kLeakyRelu, 0.01F}},
      {"thresholdedrelu", 1, {kThresholdedRelu, 1}},
      {"scaledtanh", 2, {kScaledTanh, 1, 1}},
      {"hardsigmoid", 2, {kHardSigmoid, 0.2F, 0.5F}},
      {"elu", 1, {kElu, 1}},
      {"softsign", 0, {kSoftsign}},
      {"softplus", 0, {kSoftplus}},
  }};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedFunction& function : kAll) {
    if (std::ranges::equal(name, function.name, {}, lower)) return function;
  }
  fail(ErrorCode::kInvalidGraph, "expected 'activations' to name ONNX's functions, got '{}'", name);
}

bool is_batch_first(const Node& node) {
  const int64_t layout = node.integer("layout");
  require(layout == 0 || layout == 1, "expected 'layout' to be 0 or 1, got {}", layout);
  return layout == 1;
}

void expect(const Inference& c, size_t i, const Dims& shape, std::string_view role) {
  if (c.has(i) && c.in(i).shape) c.require_shape(i, shape, role);
}

Dims shape_of_rank_3(const Inference& c, size_t i, std::string_view role) {
  if (!c.in(i).shape) return unknown_dims(3);
  c.require_rank(i, 3, role);
  return c.shape(i);
}

/// Checks what the standard operators and kRecurrence have in common. Returns the hidden size.
Dim recurrent_shapes(Inference& c, Cell cell, bool batch_first) {
  gate_functions(c.node, cell);
  require(!c.node.has("clip") || c.node.real("clip") > 0, "expected a positive 'clip'");
  const Dims x = shape_of_rank_3(c, 0, "X");
  const Dim& time = x[batch_first ? 1 : 0];
  const Dim& batch = x[batch_first ? 0 : 1];
  const int64_t directions = direction_count(c.node);
  Dim hidden = c.node.has("hidden_size") ? Dim(c.node.integer("hidden_size"))
                                         : shape_of_rank_3(c, kRecurrentWeights, "R")[2];
  require(!hidden.is_constant() || (hidden.value() > 0 && hidden.value() <= INT32_MAX),
          "expected a positive hidden size, got {}", hidden);
  const Dims state =
      batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  expect(c, kRecurrentWeights, {directions, hidden * int64_t{cell}, hidden}, "R");
  expect(c, kSequenceLengths, {batch}, "the sequence lengths");
  expect(c, kInitialHidden, state, "the initial hidden state");
  expect(c, kInitialCell, state, "the initial cell state");
  expect(c, kPeepholes, {directions, hidden * 3}, "the peepholes");
  c.set_shape(batch_first ? Dims{batch, time, directions, hidden}
                          : Dims{time, directions, batch, hidden});
  c.set_shape(state, 1);
  c.set_shape(state, 2);
  return hidden;
}

void layer_shapes(Inference& c, Cell cell) {
  const Dim rows = recurrent_shapes(c, cell, is_batch_first(c.node)) * int64_t{cell};
  const int64_t directions = direction_count(c.node);
  expect(c, 1, {directions, rows, shape_of_rank_3(c, 0, "X")[2]}, "W");
  expect(c, 3, {directions, rows * 2}, "B");
}

void recurrence_shapes(Inference& c) {
  const int64_t gates = c.node.integer("gates");
  require((gates == kRnn || gates == kGru || gates == kLstm) && c.output_count() == 3,
          "expected 1, 3 or 4 gates and 3 outputs, got {} and {}", gates, c.output_count());
  const Dim hidden = recurrent_shapes(c, static_cast<Cell>(gates), false);
  const int64_t directions = direction_count(c.node);
  expect(c, 0, {Dim::unknown(), Dim::unknown(), hidden * gates * directions}, "X @ W");
  expect(c, kRecurrentScales, {directions, hidden * gates}, "the scales of R");
  expect(c, kCandidateBias, {directions, hidden}, "the candidate's bias");
}

/// Adds both halves of B to the projection, but for the part that it returns: GRU's candidate's
/// recurrent bias, where the reset gate is to scale that.
Value* add_biases(const Node& node, Cell cell, Expr& projection) {
  Builder& b = projection.builder();
  const Expr halves = with_rank(b(node.input(3)), 2).reshape({0, 2, cell, -1});
  Expr recurrent = halves.slice(1, 1, 2);
  Value* candidate = nullptr;
  if (cell == kGru && node.flag("linear_before_reset")) {
    candidate = recurrent.slice(2, 2, 3).reshape({0, -1});
    recurrent = recurrent.slice(2, 0, 2).with("Pad", b.ints({0, 0, 0, 0, 0, 0, 1, 0}));
  }
  projection = projection + (halves.slice(1, 0, 1) + recurrent).reshape({-1});
  return candidate;
}

/// Follows X @ W with the recurrence. The node has its other inputs where the standard operators
/// do.
Values recur(const Node& node, Cell cell, Expr projection, Value* r, Value* r_scales,
             bool batch_first) {
  Builder& b = projection.builder();
  const auto swapped = [&](Value* value) -> Value* {
    return value != nullptr && batch_first ? b(value).transpose({1, 0, 2}) : value;
  };
  Value* candidate_bias = node.input(3) != nullptr ? add_biases(node, cell, projection) : nullptr;
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "layout"; });
  attributes.emplace_back("gates", cell);
  Values results = b.node(kRecurrence,
                          {projection, r_scales, r, candidate_bias, node.input(kSequenceLengths),
                           swapped(node.input(kInitialHidden)), swapped(node.input(kInitialCell)),
                           node.input(kPeepholes)},
                          std::move(attributes), 3);
  if (!batch_first) return results;
  return {b(results[0]).transpose({2, 0, 1, 3}), swapped(results[1]), swapped(results[2])};
}

Values layer(Builder& b, const Node& node, Cell cell) {
  const bool batch_first = is_batch_first(node);
  const Expr x = with_rank(b(node.input(0)), 3);
  const Expr w = with_rank(b(node.input(1)), 3).then("Flatten", {{"axis", 2}}).transpose({1, 0});
  return recur(node, cell, (batch_first ? x.transpose({1, 0, 2}) : x).with("MatMul", w),
               node.input(kRecurrentWeights), nullptr, batch_first);
}

/// The weights are [direction, input, gates], with a scale for each direction or each column.
Values dynamic_quantize_lstm(Builder& b, const Node& node) {
  const Expr w = with_rank(b(node.input(1)), 3);
  const Expr r = with_rank(b(node.input(kRecurrentWeights)), 3);
  const auto per_column = [&](size_t i) {
    return b(node.input(i)).reshape({0, 1, -1}).with("Expand", r.dim(2));
  };
  const Expr projection =
      b.op("com.microsoft.DynamicQuantizeMatMul",
           {with_rank(b(node.input(0)), 3), w.transpose({1, 0, 2}).reshape({0, -1}),
            per_column(8).reshape({-1}), per_column(9).reshape({-1})});
  // The cast goes by way of int16, since a fold may only double a constant's size.
  const Expr steps = r.cast(DType::kInt16) - per_column(11).cast(DType::kInt16);
  return recur(node, kLstm, projection,
               (steps.cast(DType::kFloat32) * per_column(10)).transpose({0, 2, 1}),
               per_column(10).reshape({0, -1}), false);
}

Attributes recurrent_attributes(Attributes attributes) {
  attributes.insert(attributes.end(), {"activation_alpha",
                                       "activation_beta",
                                       "activations",
                                       "clip",
                                       {"direction", "forward"},
                                       "hidden_size"});
  return attributes;
}

}  // namespace

int64_t direction_count(const Node& node) {
  return node.choice("direction", {"forward", "reverse", "bidirectional"}) == 2 ? 2 : 1;
}

std::vector<std::vector<GateFunction>> gate_functions(const Node& node, Cell cell) {
  const size_t each = cell == kRnn ? 1 : cell - 1;
  std::vector<std::vector<GateFunction>> functions(direction_count(node));
  const Strings& names = node.strings("activations");
  // RNN's documented default has two, whatever the direction.
  require(names.empty() || names.size() == each * functions.size() ||
              (cell == kRnn && names.size() == 2),
          "expected {} 'activations', got {}", each * functions.size(), names.size());
  std::span<const float> alphas = node.floats("activation_alpha");
  std::span<const float> betas = node.floats("activation_beta");
  const auto take = [](std::span<const float>& list, float& parameter) {
    if (list.empty()) return;
    parameter = list.front();
    list = list.subspan(1);
  };
  for (size_t i = 0; i < each * functions.size(); ++i) {
    const char* usual = cell != kRnn && i % each == 0 ? "sigmoid" : "tanh";
    const NamedFunction& named = function_named(names.empty() ? usual : names[i]);
    GateFunction& function = functions[i / each].emplace_back(named.defaults);
    if (named.parameters > 0) take(alphas, function.alpha);
    if (named.parameters > 1) take(betas, function.beta);
  }
  return functions;
}

void define_recurrent(OpRegistry& ops) {
  const auto add = [&](const char* name, Cell cell, const char* signature, Attributes attributes) {
    attributes.emplace_back("layout", 0);
    ops.add({.name = name,
             .since = 14,
             .signature = signature,
             .attributes = recurrent_attributes(std::move(attributes)),
             .traits = kAnyRank,
             .shapes = [cell](Inference& c) { layer_shapes(c, cell); },
             .decompose = [cell](Builder& b, const Node& node) { return layer(b, node, cell); }});
  };
  add("RNN", kRnn, "T:float, T, T, T?, int32?, T? -> T, T", {});
  add("GRU", kGru, "T:float, T, T, T?, int32?, T? -> T, T", {{"linear_before_reset", 0}});
  add("LSTM", kLstm, "T:float, T, T, T?, int32?, T?, T?, T? -> T, T, T", {{"input_forget", 0}});
  ops.add({.name = kRecurrence,
           .signature = "T:float, T?, T, T?, int32?, T?, T?, T? -> T, T, T",
           .attributes =
               recurrent_attributes({"gates", {"input_forget", 0}, {"linear_before_reset", 0}}),
           .traits = kAnyRank,
           .shapes = recurrence_shapes,
           .flops = [](const Inference& c) {
             return 2 * output_size(c) * static_cast<double>(c.shape(kRecurrentWeights)[1].value());
           }});
  add_macro(ops, "com.microsoft.DynamicQuantizeLSTM",
            "T:float32, Q:int, Q, T?, int32?, T?, T?, T?, T, Q, T, Q -> T, T, T",
            recurrent_attributes({{"input_forget", 0}}), dynamic_quantize_lstm);
}

}  // namespace onward::ops
