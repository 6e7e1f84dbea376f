#include "graph/builder.h"

#include <algorithm>
#include <unordered_map>

#include "graph/inference.h"
#include "graph/unknown_rank.h"

namespace onward {

Expr Expr::like(double number) const { return builder_->scalar(value_->dtype(), number); }

Expr Expr::then(std::string_view op, Attributes attributes) const {
  return builder_->op(op, {value_}, std::move(attributes));
}

Expr Expr::with(std::string_view op, Value* right) const {
  return builder_->op(op, {value_, right});
}

Expr Expr::cast(DType dtype) const {
  return dtype == value_->dtype() ? *this : then("Cast", {{"to", dtype}});
}

Expr Expr::transpose(const Ints& permutation) const {
  if (permutation == iota(0, std::ssize(permutation))) return *this;
  return then("Transpose", {{"perm", permutation}});
}

Expr Expr::unsqueeze(const Ints& axes) const {
  return axes.empty() ? *this : with("Unsqueeze", builder_->ints(axes));
}

Expr Expr::squeeze(const Ints& axes) const {
  return axes.empty() ? *this : with("Squeeze", builder_->ints(axes));
}

Expr Expr::reshape(const Ints& shape) const { return with("Reshape", builder_->ints(shape)); }

Expr Expr::reshape_to(Value* shape) const {
  return builder_->op("Reshape", {value_, shape}, {{"allowzero", 1}});
}

Expr Expr::slice(int64_t axis, int64_t begin, int64_t end) const {
  Builder& b = *builder_;
  return b.op("Slice", {value_, b.ints({begin}), b.ints({end}), b.ints({axis})});
}

Expr Expr::reduce(std::string_view op, const Ints& axes, bool keep_dims) const {
  return builder_->op(op, {value_, builder_->ints(axes)},
                      {{"keepdims", keep_dims}, {"noop_with_empty_axes", axes.empty()}});
}

Expr Expr::dims(int64_t begin, int64_t end) const {
  Attributes attributes = {{"start", begin}};
  if (end != INT64_MAX) attributes.emplace_back("end", end);
  return then("Shape", std::move(attributes));
}

Node& Builder::insert(const OpDef& op, const Values& inputs, Attributes attributes,
                      size_t output_count) {
  Node& node = graph_->insert(before_, op, inputs, std::move(attributes), output_count);
  node.name = name_.empty() && before_ != nullptr ? before_->name : name_;
  if (before_ == nullptr) return node;
  node.provider = before_->provider;
  node.replica = before_->replica;
  return node;
}

Expr Builder::op(std::string_view op, const Values& inputs, Attributes attributes) {
  return {*this, node(op, inputs, std::move(attributes), 1)[0]};
}

Values Builder::node(std::string_view op, const Values& inputs, Attributes attributes,
                     size_t output_count, std::vector<Subgraph> subgraphs, int capture_count) {
  Node& node = insert(graph_->ops()->get(op), inputs, std::move(attributes), output_count);
  node.subgraphs = std::move(subgraphs);
  node.capture_count = capture_count;
  infer(*graph_, node);
  if (!node.op().is(kMacro)) return node.outputs();
  std::optional<Values> results =
      with_context([&] { return expand_macro(*graph_, node); }, [&] { return node.describe(); });
  if (!results) return node.outputs();
  graph_->discard(node);
  return std::move(*results);
}

Node& Builder::copy(const Node& node, const Values& inputs) {
  Node& copy = insert(node.op(), inputs, node.attributes(), node.outputs().size());
  copy.name = node.name;
  copy.provider = node.provider;
  copy.replica = node.replica;
  copy.capture_count = node.capture_count;
  for (const Subgraph& subgraph : node.subgraphs) {
    copy.subgraphs.push_back({subgraph.name, clone(*subgraph.graph)});
  }
  infer(*graph_, copy);
  return copy;
}

Values Builder::inline_graph(const Graph& body, const Values& inputs) {
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (size_t i = 0; i < inputs.size(); ++i) copies[body.inputs()[i]] = inputs[i];
  const auto copies_of = [&](const Values& values) {
    Values result;
    for (const Value* value : values) {
      if (!copies.contains(value)) {
        copies[value] = graph_->add_constant(*value->constant(), value->name);
      }
      result.push_back(copies[value]);
    }
    return result;
  };
  for (const Node& node : body.nodes()) {
    const Node& made = copy(node, copies_of(node.inputs()));
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      made.output(i)->name = node.output(i)->name;
      copies[node.output(i)] = made.output(i);
    }
  }
  return copies_of(body.outputs());
}

std::optional<Values> expand_macro(Graph& graph, Node& macro) {
  Builder b(graph, &macro);
  try {
    Values results = macro.op().decompose(b, macro);
    results.resize(macro.outputs().size());
    return results;
  } catch (const UnknownRank&) {
    const auto lacks_rank = [](const Value* x) { return x != nullptr && x->rank() < 0; };
    const auto lacks_type = [](const Value* y) { return y->dtype() == DType::kUndefined; };
    if (std::ranges::none_of(macro.inputs(), lacks_rank) ||
        std::ranges::any_of(macro.outputs(), lacks_type) || !macro.subgraphs.empty()) {
      throw;
    }
    return std::nullopt;
  }
}

std::unique_ptr<Graph> clone(const Graph& graph) {
  auto copy = std::make_unique<Graph>(graph.ops(), graph.is_nested());
  for (const Value* input : graph.inputs()) copy->add_input(input->name, input->facts);
  for (Value* output : Builder(*copy).inline_graph(graph, copy->inputs())) copy->add_output(output);
  return copy;
}

}  // namespace onward
