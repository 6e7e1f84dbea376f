// Rules about operators that only move, copy or convert data.

#include <algorithm>
#include <map>

#include "base/numbers/convert.h"
#include "ops/geometry.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

Replacement needless_cast(Builder& b, const Node& node) {
  Value* x = node.input(0);
  const DType to = node.output()->dtype();
  if (x->dtype() == to) return x;
  // Numbers of different types print differently, and narrow floats do not hold the same integers.
  const Node* first = x->produced_by("Cast");
  if (first == nullptr || to == DType::kString) return {};
  if (!is_lossless(first->input(0)->dtype(), x->dtype())) return {};
  // A float out of a narrow integer's range does not wrap, as an integer does.
  if (is_integer(to) && !is_native_number(to)) return {};
  const bool saturates = first->input(0)->dtype() == to && info(to).bits == 8 && is_float(to);
  return saturates ? Replacement() : b.op("Cast", {first->input(0)}, node.attributes());
}

/// Removes a chain of views that comes back to a shape it had.
Replacement needless_view(Builder&, const Node& node) {
  constexpr int kMaxChain = 8;
  const Node* view = &node;
  for (int i = 0; i < kMaxChain && view != nullptr && view->op().is(kView); ++i) {
    if (have_same_shape(*view->input(0), *node.output())) return view->input(0);
    view = view->input(0)->producer();
  }
  return {};
}

/// These can only copy, if the shape stays the same.
Replacement needless_copy(Builder&, const Node& node) {
  if (node.outputs().size() != 1 || !have_same_shape(*node.input(0), *node.output())) return {};
  if (node.is("Slice") && node.input(4) && !is_filled_with(*node.input(4), 1)) return {};
  if (node.is("Pad") && !is_filled_with(*node.input(1), 0)) return {};
  return node.input(0);
}

Replacement merge_transposes(Builder& b, const Node& node) {
  const int64_t rank = node.output()->rank();
  if (rank < 0 || node.input(0)->rank() < 0) return {};
  const Ints outer = ops::permutation_of(node, rank);
  if (const auto inner = as_transpose(*node.input(0))) {
    return b(inner->source).transpose(permute(inner->permutation, outer));
  }
  return outer == iota(0, rank) ? node.input(0) : nullptr;
}

Replacement transpose_between_views(Builder& b, const Node& node) {
  const auto found = as_transpose_between_views(*node.output());
  if (!found || permute(found->source->shape(), found->permutation) != node.output()->shape())
    return {};
  return b(found->source).transpose(found->permutation);
}

/// For a view of `x` transposed by `permutation`, returns the order in which its axes lie in the
/// memory of `x`. There is none if the view merges axes that are not neighbours there.
std::optional<Ints> order_in_memory(const Dims& x, const Ints& permutation, const Dims& view) {
  const Dims moved = permute(x, permutation);
  const auto before = [](const Dims& shape, size_t end) {
    return product(Dims(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(end)));
  };
  // Holds the view's axes, by the first axis of x that they come from.
  std::map<int64_t, Ints> groups;
  size_t first = 0;
  size_t view_first = 0;
  for (size_t end = 1; end <= moved.size(); ++end) {
    if (end - 1 > first && permutation[end - 1] != permutation[end - 2] + 1) return std::nullopt;
    size_t view_end = end == moved.size() ? view.size() : view_first + 1;
    while (view_end < view.size() && before(view, view_end) != before(moved, end)) ++view_end;
    if (view_end >= view.size() && end < moved.size()) continue;
    groups[permutation[first]] =
        iota(static_cast<int64_t>(view_first), static_cast<int64_t>(view_end));
    first = end;
    view_first = view_end;
  }
  Ints order;
  for (const auto& group : groups)
    order.insert(order.end(), group.second.begin(), group.second.end());
  return order;
}

/// Two Transposes with a view between them become one, or none: images to tokens, and back.
Replacement view_between_transposes(Builder& b, const Node& node) {
  const auto outer = as_transpose(*node.output());
  const Node* view = outer ? outer->source->producer() : nullptr;
  const auto inner =
      view != nullptr && view->op().is(kView) ? as_transpose(*view->input(0)) : std::nullopt;
  if (!inner || inner->permutation.empty() || outer->permutation.empty()) return {};
  const auto order =
      order_in_memory(inner->source->shape(), inner->permutation, outer->source->shape());
  if (!order) return {};
  Ints sizes;
  for (const Dim& dim : permute(outer->source->shape(), *order))
    sizes.push_back(dim.is_constant() ? dim.value() : -1);
  const Expr x = b(inner->source);
  const bool is_spelt_out = std::ranges::count(sizes, -1) <= 1 && std::ranges::count(sizes, 0) == 0;
  const Expr y = is_spelt_out
                     ? x.reshape(sizes)
                     : x.reshape_to(b(outer->source).dims().with("Gather", b.ints(*order)));
  return y.transpose(permute(inverse_permutation(*order), outer->permutation));
}

/// An elementwise operator broadcasts by itself, so an Expand before it is dropped where that gives
/// the same shape, and otherwise put after it when nothing else is broadcast.
Replacement late_expand(Builder& b, const Node& node) {
  if (!node.op().is(kElementwise) || node.output()->rank() < 0) return {};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Node* expand = node.input(i)->produced_by("Expand");
    if (expand == nullptr || expand->input(0)->rank() < 0) continue;
    Values inputs = node.inputs();
    inputs[i] = expand->input(0);
    Dims shape;
    for (const Value* input : inputs) shape = broadcast(shape, input->shape());
    if (shape == node.output()->shape()) return b.copy(node, inputs).output();
    const auto others = std::ranges::count_if(
        node.inputs(), [](const Value* input) { return input->scalar().has_value(); });
    // An Expand to no elements may be all that keeps a divisor of zero from being an error.
    const bool may_fail =
        i == 1 && (node.is("Div") || node.is("Mod")) && is_integer(node.output()->dtype());
    if (others + 1 == std::ssize(inputs) && !may_fail) {
      return b(b.copy(node, inputs).output()).with("Expand", expand->input(1));
    }
  }
  return {};
}

}  // namespace

Rules layout_rules() {
  const std::vector<std::string_view> views = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"};
  return {
      {"needless_cast", {"Cast"}, needless_cast},
      {"needless_view", views, needless_view},
      {"needless_copy", {"Expand", "Tile", "Concat", "Split", "Slice", "Pad"}, needless_copy},
      {"merge_transposes", {"Transpose"}, merge_transposes},
      {"transpose_between_views", views, transpose_between_views},
      {"view_between_transposes", {"Transpose"}, view_between_transposes},
      {"late_expand", {}, late_expand},
  };
}

}  // namespace onward
