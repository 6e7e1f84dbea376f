// Folding constant scales, shifts and padding into the convolution or product next to them.

#include <algorithm>
#include <cmath>

#include "graph/pattern.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

/// Narrower weights would be rounded a second time, and could overflow.
bool is_wide_float(const Value& value) {
  return is_float(value.dtype()) && is_native_number(value.dtype());
}

bool has_constant_weights(const Node& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [](const Value* input) { return input == nullptr || input->constant(); });
}

/// Returns whether the value comes from a product with constant weights, and is read only once.
bool is_foldable(const Value& value) {
  const Node* node = value.producer();
  return node != nullptr && has_one_reader(value) && is_wide_float(value) &&
         has_constant_weights(*node);
}

/// With constant statistics BatchNormalization is a product and a sum, which the other rules can
/// fold.
Replacement fixed_batch_norm(Builder& b, const Node& node) {
  if (node.flag("training_mode") || !has_constant_weights(node) || !is_wide_float(*node.output()))
    return {};
  return decompose(b, node);
}

Replacement conv_affine(Builder& b, const Node& node) {
  for (const int i : {0, 1}) {
    const Node* conv = node.input(i)->produced_by("Conv");
    Value* operand = node.input(1 - i);
    if (conv == nullptr || !is_foldable(*conv->output()) ||
        !is_constant_along(*operand, *conv->output(), 1) || !is_finite(*operand)) {
      continue;
    }
    Expr weights = b(conv->input(1));
    const Expr vector = b(operand).reshape({-1}).with("Expand", weights.dim(0));
    Value* bias = conv->input(2);
    if (node.is("Add")) {
      bias = bias != nullptr ? b(bias) + vector : vector;
    } else {
      weights = weights * vector.unsqueeze(iota(1, weights->rank()));
      if (bias != nullptr) bias = b(bias) * vector;
    }
    return b.copy(*conv, {conv->input(0), weights, bias}).output();
  }
  return {};
}

/// Folds the constant c in (x @ W + bias) * c and in (x @ W + bias) + c.
Replacement matmul_affine(Builder& b, const Node& node) {
  const Pattern x = Pattern::any();
  const Pattern weights = Pattern::constant().where([](const Value& w) { return w.rank() == 2; });
  const Pattern bias = Pattern::constant();
  const Pattern operand = Pattern::constant();
  const Pattern product = call("MatMul", {x, weights}).where(is_foldable);
  const Pattern layer = one_of({product, (product + bias).where(has_one_reader)});
  const Match found = match(call(node.op().name, {layer, operand}), node.output());
  if (!found || !is_constant_along(*found[operand], *found[product], -1)) return {};
  if (found[bias] != nullptr && !is_constant_along(*found[bias], *found[product], -1)) return {};
  const Expr c = b(found[operand]);
  if (node.is("Add")) {
    return found[bias] != nullptr ? b(found[product]) + (b(found[bias]) + c) : Replacement();
  }
  if (!is_finite(*found[operand])) return {};
  const Expr result = b(found[x]).with("MatMul", b(found[weights]) * c.reshape({-1}));
  return found[bias] != nullptr ? result + b(found[bias]) * c : result;
}

/// Opens a Gemm up to `matmul_affine`, where there is something to fold.
Replacement gemm_before_affine(Builder& b, const Node& node) {
  const Value& y = *node.output();
  if (!is_foldable(y) || !y.has_one_use()) return {};
  const Node& next = *y.uses()[0].node;
  const bool affine = next.is("BatchNormalization") || next.is("Mul") || next.is("Add");
  return affine && has_constant_weights(next) ? decompose(b, node) : Replacement();
}

Replacement pad_into_conv(Builder& b, const Node& conv) {
  const Node* pad = conv.input(0)->produced_by("Pad");
  if (pad == nullptr || pad->string("mode") != "constant" || conv.string("auto_pad") != "NOTSET" ||
      !pad->input(1)->constant() || pad->input(3) != nullptr ||
      (pad->input(2) != nullptr && !is_filled_with(*pad->input(2), 0))) {
    return {};
  }
  const Ints given = pad->input(1)->constant()->to_ints();
  const int64_t rank = conv.output()->rank();
  if (rank < 3 || std::ssize(given) != 2 * rank) return {};
  Ints pads = conv.ints("pads");
  pads.resize(2 * (rank - 2));
  auto total = pads.begin();
  for (int64_t i = 0; i < 2 * rank; ++i) {
    const bool spatial = i % rank >= 2;
    if (given[i] < 0 || given[i] > (spatial ? INT16_MAX : 0)) return {};
    if (spatial) *total++ += given[i];
  }
  Attributes attributes = conv.attributes();
  set_attribute(attributes, {"pads", pads});
  return b.op("Conv", {pad->input(0), conv.input(1), conv.input(2)}, std::move(attributes));
}

}  // namespace

Rules weight_rules() {
  return {
      {"fixed_batch_norm", {"BatchNormalization"}, fixed_batch_norm},
      {"conv_affine", {"Mul", "Add"}, conv_affine},
      {"matmul_affine",
       {"Mul", "Add"},
       [](Builder& b, const Node& node) {
         const bool has_constant = node.input(0)->constant() || node.input(1)->constant();
         return has_constant && is_wide_float(*node.output()) ? matmul_affine(b, node)
                                                              : Replacement();
       }},
      {"gemm_before_affine", {"Gemm"}, gemm_before_affine},
      {"pad_into_conv", {"Conv"}, pad_into_conv},
  };
}

}  // namespace onward
