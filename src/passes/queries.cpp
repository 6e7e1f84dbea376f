#include "passes/queries.h"

#include <algorithm>
#include <cmath>

#include "ops/geometry.h"

namespace onward {

bool have_same_shape(const Value& a, const Value& b) {
  return a.facts.shape && a.facts.shape == b.facts.shape;
}

bool is_likely_same_shape(const Value& a, const Value& b) {
  return a.rank() > 0 && a.rank() == b.rank() &&
         std::ranges::equal(a.shape(), b.shape(),
                            [](const Dim& x, const Dim& y) { return (x == 1) == (y == 1); });
}

bool broadcasts_into(const Value& small, const Value& large) {
  if (small.rank() == 0) return true;
  if (small.rank() < 0 || small.rank() > large.rank()) return false;
  for (int64_t axis = -small.rank(); axis < 0; ++axis) {
    if (broadcast(small.dim(axis), large.dim(axis)) != large.dim(axis)) return false;
  }
  return true;
}

bool is_filled_with(const Value& value, double number) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || (!is_float(tensor->dtype()) && !is_integer(tensor->dtype())))
    return false;
  if (tensor->size() == 0) return true;
  // Most constants are weights, which their first element gives away.
  const Tensor first(tensor->dtype(), {}, tensor->buffer(), tensor->address().offset);
  return first.clone().to_double() == number &&
         std::ranges::all_of(tensor->to_doubles(), [&](double x) { return x == number; });
}

bool is_constant_along(const Value& operand, const Value& x, int64_t axis) {
  if (operand.constant() == nullptr || !broadcasts_into(operand, x)) return false;
  if (operand.constant()->size() == 1) return true;
  const int64_t from_end = axis < 0 ? axis : axis - x.rank();
  return -from_end <= operand.rank() && operand.dim(from_end) == operand.constant()->size();
}

bool is_finite(const Value& constant) {
  return std::ranges::all_of(constant.constant()->to_doubles(),
                             [](double x) { return std::isfinite(x); });
}

bool has_one_reader(const Value& value) {
  const auto reads_contents = [](const Use& use) { return !use.node->op().is(kReadsShape); };
  int readers = 0;
  for (const Use& use : value.uses()) {
    if (reads_contents(use) && ++readers > 1) return false;
  }
  return !value.is_graph_output();
}

bool is_fusable_float(const Value& value) {
  return is_float(value.dtype()) && value.dtype() != DType::kFloat64;
}

std::optional<Transposed> as_transpose(const Value& value) {
  const Node* node = value.produced_by("Transpose");
  // A Transpose proves its input's rank. Looking past it would lose what later nodes may rely on.
  if (node == nullptr || value.rank() < 0 || node->input(0)->rank() < 0) return std::nullopt;
  return Transposed{node->input(0), ops::permutation_of(*node, value.rank())};
}

std::optional<Transposed> as_transpose_between_views(const Value& value) {
  const auto viewed = [](const Value& view) {
    const Node* node = view.producer();
    return node != nullptr && node->op().is(kView) ? node->input(0) : nullptr;
  };
  const auto inner = viewed(value) != nullptr ? as_transpose(*viewed(value)) : std::nullopt;
  Value* x = inner ? viewed(*inner->source) : nullptr;
  if (x == nullptr || x->rank() < 0 || value.rank() != x->rank()) return std::nullopt;
  const int64_t inner_rank = inner->source->rank();
  const int64_t shift = x->rank() - inner_rank;
  int64_t moved = 0;
  while (moved < inner_rank && inner->permutation[moved] == moved) ++moved;
  if (moved + shift < 0) return std::nullopt;
  Ints permutation = iota(0, moved + shift);
  for (int64_t axis = moved; axis < inner_rank; ++axis) {
    // If this size is 0, the view may copy another. There is then nothing to move.
    const Dim size = x->dim(axis + shift);
    const Dim copied = axis < x->rank() ? nonzero_or(size, x->dim(axis)) : size;
    if (inner->source->dim(axis) != size && inner->source->dim(axis) != copied) return std::nullopt;
    permutation.push_back(inner->permutation[axis] + shift);
  }
  return Transposed{x, permutation};
}

std::unordered_set<const Value*> dependents(const Graph& graph, const Values& sources) {
  std::unordered_set<const Value*> values(sources.begin(), sources.end());
  for (const Node& node : graph.nodes()) {
    if (!node.op().is(kReadsShape) &&
        std::ranges::any_of(node.inputs(), [&](const Value* x) { return values.contains(x); }))
      values.insert(node.outputs().begin(), node.outputs().end());
  }
  return values;
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op().name) > 0;
}

}  // namespace onward
