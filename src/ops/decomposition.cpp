#include "ops/decomposition.h"

#include <algorithm>

#include "base/error.h"

namespace onward::ops {

Expr widened(Expr x) { return x->dtype() == DType::kFloat64 ? x : x.cast(DType::kFloat32); }

Expr with_rank(Expr x, int64_t rank) {
  if (x->rank() < 0)
    return rank == 0 ? x.reshape({}) : x.then("Transpose", {{"perm", iota(0, rank)}});
  require(x->rank() == rank, "expected '{}' to have rank {}, got shape {}", x->name, rank,
          x->shape());
  return x;
}

Expr positions(Expr count) {
  Builder& b = count.builder();
  return b.op("Range", {b.integer(0), count.reshape({}), b.integer(1)});
}

Expr ones_for_axes(Expr x, int64_t axis) { return x.dims(axis) * 0 + 1; }

Expr filled(Builder& b, DType dtype, double number, const Values& shape) {
  return b.scalar(dtype, number).with("Expand", b.concat(shape));
}

Expr per_channel(Expr vector, Expr x) {
  if (x->rank() >= 0) return vector.unsqueeze(iota(1, x->rank() - 1));
  Builder& b = x.builder();
  return vector.with("Reshape", b.concat({b.ints({-1}), ones_for_axes(x, 2)}));
}

Expr reduce_from_axis(Expr x, std::string_view op, int64_t axis) {
  if (axis < 0) return x.reduce(op, iota(std::max(axis, -kMaxRank - 1), 0));
  if (x->rank() >= 0) return x.reduce(op, iota(axis, x->rank()));
  Builder& b = x.builder();
  const Expr axes = b.op("Range", {b.integer(axis), x.dims().then("Size"), b.integer(1)});
  return b.op(op, {x, axes}, {{"noop_with_empty_axes", 1}});
}

Expr gather(Expr x, Value* indices, int64_t axis) {
  return x.builder().op("Gather", {x, indices}, {{"axis", axis}});
}

Expr scatter_sum(Expr values, Expr indices, Expr shape) {
  Builder& b = values.builder();
  const Expr zeros = filled(b, values->dtype(), 0, {shape}).reshape({-1});
  return b
      .op("ScatterElements", {zeros, indices.reshape({-1}), values.reshape({-1})},
          {{"reduction", "add"}})
      .reshape_to(shape);
}

Expr slice_between(Expr x, int64_t axis, Value* begin, Value* end) {
  return x.builder().op("Slice", {x, begin, end, x.builder().ints({axis})});
}

Values build_loop(Builder& b, Value* trips, const Values& carried, const Values& captures,
                  const LoopBody& body) {
  auto graph = std::make_unique<Graph>(b.graph().ops(), true);
  Builder inner(*graph);
  Value* trip = graph->add_input({}, {{DType::kInt64}, Dims()});
  graph->add_output(graph->add_input({}, {{DType::kBool}, Dims()}));
  Values inputs = {b(trips).reshape({}), nullptr};
  Values inner_carried;
  Values inner_captures;
  for (Value* value : carried) {
    inner_carried.push_back(graph->add_input({}, {inputs.emplace_back(value)->facts.type}));
  }
  for (Value* value : captures) {
    inner_captures.push_back(value ? graph->add_input({}, inputs.emplace_back(value)->facts)
                                   : nullptr);
  }
  const Values results = body(inner, inner(trip), inner_carried, inner_captures);
  for (Value* result : results) graph->add_output(result);
  std::vector<Subgraph> subgraphs;
  subgraphs.push_back({"body", std::move(graph)});
  const auto capture_count = static_cast<int>(inputs.size() - 2 - carried.size());
  return b.node("Loop", inputs, {}, results.size(), std::move(subgraphs), capture_count);
}

Expr plus(Expr x, Value* optional) { return optional != nullptr ? x + x.builder()(optional) : x; }

Attributes attributes_named(const Node& node, std::initializer_list<std::string_view> names) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes,
                [&](const Attribute& each) { return std::ranges::count(names, each.name) == 0; });
  return attributes;
}

}  // namespace onward::ops
