// Operators that combine the elements along some axes.

#include "ops/reduction/reductions.h"

#include "ops/families.h"
#include "ops/geometry.h"

namespace onward::ops {
namespace {

Dims without_axes(const Dims& shape, const Ints& axes, bool keep_dims) {
  Dims result;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    const bool reduced = std::ranges::binary_search(axes, i);
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : shape[i]);
  }
  return result;
}

void reduce_shapes(Inference& c) {
  const bool keep_dims = c.node.flag("keepdims");
  if (const auto listed = !c.has(1) || c.size(1) == 0 ? Ints() : c.ints(1)) {
    c.set_shape(without_axes(c.shape(0), reduced_axes(c.node, *listed, c.rank(0)), keep_dims));
  } else if (keep_dims) {
    c.set_shape(unknown_dims(c.rank(0)));
  }
}

void product_elements(Inference& c) {
  if (c.in(0).elements && product(*c.out().shape) == 1) {
    c.out().elements = Dims{product(*c.in(0).elements)};
  }
}

void arg_shapes(Inference& c) {
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  require(c.shape(0)[axis] != 0, "axis {} of shape {} is empty", axis, c.shape(0));
  c.set_shape(without_axes(c.shape(0), {axis}, c.node.flag("keepdims")));
}

/// Applies `op` over the axes that `node` reduces.
Expr reduce_like(const Node& node, std::string_view op, Expr x, bool keep_dims) {
  return x.builder().op(
      op, {x, node.input(1)},
      {{"keepdims", keep_dims}, {"noop_with_empty_axes", node.flag("noop_with_empty_axes")}});
}
Expr sum_like(const Node& node, Expr x) {
  return reduce_like(node, "ReduceSum", x, node.flag("keepdims"));
}

Expr as_float(Expr x) { return is_float(x->dtype()) ? widened(x) : x.cast(DType::kFloat64); }

Expr log_sum_exp(Expr x, const Node& node) {
  const auto finite_max = [&](bool keep_dims) {
    const Expr top = reduce_like(node, "ReduceMax", x, keep_dims);
    return x.builder().where(top.then("IsInf"), x.like(0), top);
  };
  return sum_like(node, (x - finite_max(true)).then("Exp")).then("Log") +
         finite_max(node.flag("keepdims"));
}

void sum_to_shape_shapes(Inference& c) {
  if (const auto shape = c.elements(1)) {
    c.set_shape(*shape);
    if (!c.in(0).shape) return;
    require(shape->size() <= c.shape(0).size() &&
                !differ(product(broadcast(*shape, c.shape(0))), product(c.shape(0))),
            "cannot sum shape {} to {}", c.shape(0), *shape);
  } else if (const auto rank = c.size(1)) {
    c.set_shape(unknown_dims(std::min(*rank, kMaxRank)));
  }
}

Values sum_to_shape(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr shape = b(node.input(1));
  const Expr added = x.dims().dims() - shape.dims();
  const Expr aligned = b.concat({filled(b, DType::kInt64, 1, {added}), shape});
  const Expr axes = aligned.with("Equal", b.integer(1)).then("NonZero").reshape({-1});
  return {b.op("ReduceSum", {x, axes}, {{"noop_with_empty_axes", 1}}).reshape_to(shape)};
}

}  // namespace

void define_reductions(OpRegistry& ops) {
  const auto reduction = [](const char* name, const char* signature = "T:number, #int64? -> T") {
    return OpDef{.name = name,
                 .since = 18,
                 .signature = signature,
                 .attributes = {{"keepdims", 1}, {"noop_with_empty_axes", 0}},
                 .shapes = reduce_shapes};
  };
  ops.add(reduction("ReduceSum"));
  ops.add(reduction("ReduceMean"));
  ops.add(reduction("ReduceMax", "T, #int64? -> T"));
  ops.add(reduction("ReduceMin", "T, #int64? -> T"));
  OpDef reduce_product = reduction("ReduceProd");
  reduce_product.elements = product_elements;
  ops.add(std::move(reduce_product));

  const auto composite = [&](const char* name, Expr (*formula)(Expr, const Node&)) {
    OpDef op = reduction(name);
    op.decompose = [formula](Builder& b, const Node& node) -> Values {
      return {formula(b(node.input(0)), node).cast(node.output()->dtype())};
    };
    ops.add(std::move(op));
  };
  composite("ReduceL1", [](Expr x, const Node& node) { return sum_like(node, x.then("Abs")); });
  composite("ReduceSumSquare", [](Expr x, const Node& node) { return sum_like(node, x * x); });
  composite("ReduceL2", [](Expr x, const Node& node) {
    const Expr wide = as_float(x);
    return sum_like(node, wide * wide).then("Sqrt");
  });
  composite("ReduceLogSum",
            [](Expr x, const Node& node) { return sum_like(node, as_float(x)).then("Log"); });
  composite("ReduceLogSumExp",
            [](Expr x, const Node& node) { return log_sum_exp(as_float(x), node); });

  for (const char* name : {"ArgMax", "ArgMin"}) {
    ops.add({.name = name,
             .since = 11,
             .signature = "number -> int64",
             .attributes = {{"axis", 0}, {"keepdims", 1}, {"select_last_index", 0}},
             .shapes = arg_shapes});
  }
  ops.add({.name = kSumToShape,
           .signature = "T:float, #int64 -> T",
           .traits = kAnyRank,
           .shapes = sum_to_shape_shapes,
           .decompose = sum_to_shape});
}

}  // namespace onward::ops
