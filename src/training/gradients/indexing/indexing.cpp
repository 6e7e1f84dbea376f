#include "training/gradients/backward.h"

namespace onward::training {
namespace {

Expr add_rows(Expr zeros, Expr indices, Expr rows) {
  return zeros.builder().op("ScatterND", {zeros, indices.cast(DType::kInt64), rows},
                            {{"reduction", "add"}});
}

Expr add_elements(Expr x, Value* indices, Value* elements, int64_t axis) {
  return x.builder().op("ScatterElements", {x, indices, elements},
                        {{"axis", axis}, {"reduction", "add"}});
}

void gather(const Backward& g) {
  if (g.node.integer("axis") == 0)
    return g.give(0, add_rows(g.zeros_like(g.x()), g.x(1).unsqueeze({-1}), g.dy()));
  const int64_t axis = g.node.integer("axis") > 0
                           ? g.node.integer("axis")
                           : resolve_axis(g.node.integer("axis"), std::ssize(g.x()->shape()));
  const Expr shape = g.shape_of(g.x());
  const Expr outer = shape.slice(0, 0, axis).then("ReduceProd");
  const Expr inner = shape.slice(0, axis + 1, INT64_MAX).then("ReduceProd");
  const Expr indices = g.x(1).reshape({-1, 1});
  const Expr rows =
      g.dy().reshape_to(g.b.concat({outer, indices.dim(0), inner})).transpose({1, 0, 2});
  const Expr zeros =
      ops::filled(g.b, rows->dtype(), 0, {shape.slice(0, axis, axis + 1), outer, inner});
  g.give(0, add_rows(zeros, indices, rows).transpose({1, 0, 2}).reshape_to(shape));
}

void gather_tuples(const Backward& g) {
  if (g.node.integer("batch_dims") != 0) return give_by_index(g, g.node.inputs());
  g.give(0, add_rows(g.zeros_like(g.x()), g.x(1), g.dy()));
}

/// Returns the LogSoftmax from which the node picks one class for each position, if that is what it
/// does.
const Node* picked_log_softmax(const Node& node) {
  const Node* logs = node.input(0)->produced_by("LogSoftmax");
  const int64_t rank = node.input(0)->rank();
  if (logs == nullptr || rank < 0 || node.input(1)->rank() < 0) return nullptr;
  const int64_t axis = resolve_axis(node.integer("axis"), rank);
  Dims one_each = node.input(0)->shape();
  one_each[axis] = 1;
  const bool is_picked =
      axis == resolve_axis(logs->integer("axis"), rank) && node.input(1)->shape() == one_each;
  return is_picked ? logs : nullptr;
}

/// A cross-entropy's gradient is made in the place of its log-probabilities, with no other tensor
/// that large.
void gather_elements(const Backward& g) {
  const int64_t axis = g.node.integer("axis");
  if (const Node* logs = picked_log_softmax(g.node)) {
    const Expr spread = g.x().then("Softmax", logs->attributes()) * g.dy().then("Neg");
    return g.give_to(logs->input(0), add_elements(spread, g.x(1), g.dy(), axis));
  }
  g.give(0, add_elements(g.zeros_like(g.x()), g.x(1), g.dy(), axis));
}

void scatter(const Backward& g) {
  const bool by_tuples = g.node.is("ScatterND");
  const auto read = [&](Expr x) {
    if (by_tuples) return x.with("GatherND", g.x(1).cast(DType::kInt64));
    return g.b.op("GatherElements", {x, g.x(1)}, {{"axis", g.node.integer("axis")}});
  };
  const auto write = [&](Expr x, Expr updates, const char* reduction) {
    Attributes attributes = g.node.attributes();
    set_attribute(attributes, {"reduction", reduction});
    return g.b.op(g.node.op().name, {x, g.x(1), updates}, std::move(attributes));
  };
  const std::string& reduction = g.node.string("reduction");
  if (reduction == "none" || reduction == "add") {
    g.give(0, reduction == "add" ? g.dy() : write(g.dy(), g.zeros_like(g.x(2)), "none"));
    g.give(2, read(g.dy()));
  } else if (reduction == "mul") {
    const Factors x(g.x());
    const Factors updates(g.x(2));
    const Expr product = write(x.rest, updates.rest, "mul") * g.dy();
    const Expr zeros = write(x.zeros, updates.zeros, "add");
    g.give(0, x.others(product, zeros));
    g.give(2, updates.others(read(product), read(zeros)));
  } else {
    const Expr kept = matches(g.x(), g.y());
    const Expr taken = matches(g.x(2), read(g.y()));
    const Expr share = g.dy() / write(kept, taken, "add");
    g.give(0, kept * share);
    g.give(2, taken * read(share));
  }
}

void top_k(const Backward& g) {
  Value* indices = g.b.node("TopK", g.node.inputs(), g.node.attributes(), 2)[1];
  g.give(0, add_elements(g.zeros_like(g.x()), indices, g.dy(), g.node.integer("axis")));
}

}  // namespace

void add_indexing_gradients(Gradients& gradients) {
  gradients["Gather"] = {gather};
  gradients["GatherND"] = {gather_tuples};
  gradients["GatherElements"] = {gather_elements};
  gradients["ScatterElements"] = gradients["ScatterND"] = {
      scatter,
      [](const Node& node, Gradient::OnPath) { return node.string("reduction") != "mean"; }};
  gradients["TopK"] = {top_k};
  gradients["MaxUnpool"] = {
      [](const Backward& g) { g.give(0, ops::gather(g.dy().reshape({-1}), g.x(1))); }};
}

}  // namespace onward::training
