// onnxruntime's QLinear operators, as macros. Each tensor of codes among their inputs is followed
// by its scale and its zero point.

#include "ops/convolution/channels_last.h"
#include "ops/families.h"
#include "ops/quantized/quantization.h"

namespace onward::ops {
namespace {

Expr real_input(Builder& b, const Node& node, size_t i) {
  return dequantized(b(node.input(i)), node.input(i + 1), node.input(i + 2));
}

Values coded_output(Expr y, const Node& node, size_t scale) {
  return {quantized(y, node.input(scale), node.input(scale + 1), node.output()->dtype())};
}

Attributes without_layout(const Node& node) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& a) { return a.name == "channels_last"; });
  return attributes;
}

/// Applies `op`, which wants channels first, to `x`, which is laid out as the node says.
/// `same_rank` is a value that has as many axes as `x`.
Expr in_layout_of(const Node& node, Expr x, const Value* same_rank, FunctionRef<Expr(Expr)> op) {
  if (!node.flag("channels_last")) return op(x);
  const int64_t rank = std::ssize(same_rank->shape());
  require(rank >= 3, "'channels_last' needs an input with three axes or more");
  return op(x.transpose(to_channels_first(rank))).transpose(to_channels_last(rank));
}

Values conv(Builder& b, const Node& node) {
  return {in_layout_of(node, b(node.input(0)), node.input(3), [&](Expr x) {
    Values inputs = node.inputs();
    inputs[0] = x;
    return b.op("QLinearConv", inputs, without_layout(node));
  })};
}

Values concat(Builder& b, const Node& node) {
  const size_t count = node.inputs().size();
  require(count % 3 == 2, "expected codes, a scale and a zero point for each part, got {} inputs",
          count);
  Values parts;
  parts.reserve(count / 3);
  for (size_t i = 2; i < count; i += 3)
    parts.push_back(coded_output(real_input(b, node, i), node, 0)[0]);
  return {b.concat(parts, node.integer("axis"))};
}

Expr softmax(Expr x, const Node& node) {
  const Attributes axis = {{"axis", node.integer("axis")}};
  if (node.integer("opset") >= 13) return x.then("Softmax", axis);
  return x.then("Flatten", axis).then("Softmax").reshape_to(x.dims());
}

void add_unary(OpRegistry& ops, const char* name, Attributes attributes,
               std::function<Expr(Expr, const Node&)> apply) {
  add_macro(ops, name, "T:int, float32, T?, float32, T? -> T", std::move(attributes),
            [apply = std::move(apply)](Builder& b, const Node& node) {
              return coded_output(apply(real_input(b, node, 0), node), node, 3);
            });
}

void add_pool(OpRegistry& ops, const char* name, const char* op) {
  Attributes attributes = ops.get(op).attributes;
  attributes.emplace_back("channels_last", 0);
  add_unary(ops, name, std::move(attributes), [op](Expr x, const Node& node) {
    return in_layout_of(node, x, x,
                        [&](Expr image) { return image.then(op, without_layout(node)); });
  });
}

void add_binary(OpRegistry& ops, const char* name, const char* op) {
  add_macro(
      ops, name, "T:int, float32, T?, T, float32, T?, float32, T? -> T", {},
      [op](Builder& b, const Node& node) {
        return coded_output(b.op(op, {real_input(b, node, 0), real_input(b, node, 3)}), node, 6);
      });
}

}  // namespace

void define_qlinear(OpRegistry& ops) {
  add_binary(ops, "com.microsoft.QLinearAdd", "Add");
  add_binary(ops, "com.microsoft.QLinearMul", "Mul");
  add_pool(ops, "com.microsoft.QLinearAveragePool", "AveragePool");
  add_pool(ops, "com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool");
  add_unary(ops, "com.microsoft.QLinearSigmoid", {},
            [](Expr x, const Node&) { return x.then("Sigmoid"); });
  add_unary(ops, "com.microsoft.QLinearLeakyRelu", {"alpha"},
            [](Expr x, const Node& node) { return x.then("LeakyRelu", node.attributes()); });
  add_unary(ops, "com.microsoft.QLinearSoftmax", {{"axis", -1}, "opset"}, softmax);
  add_unary(ops, "com.microsoft.QLinearReduceMean", {"axes", {"keepdims", 1}},
            [](Expr x, const Node& node) {
              Builder& b = x.builder();
              return b.op("ReduceMean", {x, b.ints(node.ints("axes"))},
                          {{"keepdims", node.integer("keepdims")}});
            });
  add_macro(ops, "com.microsoft.QLinearConcat", "float32, T:int, any... -> T", {"axis"}, concat);
  add_macro(ops, "com.microsoft.QLinearWhere",
            "bool, T:int, float32, T, T, float32, T, float32, T -> T", {},
            [](Builder& b, const Node& node) {
              const Values inputs = {node.input(0), real_input(b, node, 1), real_input(b, node, 4)};
              return coded_output(b.op("Where", inputs), node, 7);
            });
  OpDef either_layout = ops.get("QLinearConv");
  either_layout.name = "com.microsoft.QLinearConv";
  either_layout.attributes.emplace_back("channels_last", 0);
  either_layout.traits = kMacro;
  either_layout.shapes = {};
  either_layout.decompose = conv;
  ops.add(std::move(either_layout));
}

}  // namespace onward::ops
