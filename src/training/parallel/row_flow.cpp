#include "training/parallel/row_flow.h"

#include <algorithm>

#include "ops/geometry.h"

namespace onward::training {
namespace {

using enum RowUse::Kind;

bool is_multiple(const Dim& size, const Dims& factors) {
  return !size.is_constant() && std::ranges::any_of(factors, [&](const Dim& factor) {
    return size / factor * factor == size;
  });
}

bool has_multiple(const std::optional<Dims>& sizes, const Dims& factors) {
  return sizes &&
         std::ranges::any_of(*sizes, [&](const Dim& size) { return is_multiple(size, factors); });
}

/// Returns where the rows of a reduction's input lie in its output, or nothing if they are reduced.
std::optional<int64_t> after_reduction(const Node& node, int64_t axis) {
  const Value* listed = node.input(1);
  std::optional<Ints> axes = ops::reduced_axes(node);
  if (!axes && listed != nullptr && listed->constant() != nullptr)
    axes = listed->constant()->to_ints();
  if (!axes || axes->empty())
    return node.flag("noop_with_empty_axes") ? std::optional(axis) : std::nullopt;
  if (std::ranges::count(*axes, axis) > 0) return std::nullopt;
  if (node.flag("keepdims")) return axis;
  return axis -
         std::ranges::count_if(*axes, [&](int64_t each) { return each >= 0 && each < axis; });
}

}  // namespace

RowFlow::RowFlow(const StepGraph& step) {
  add_inputs(step);
  for (const Node& node : step.graph().nodes()) {
    for (const Value* y : node.outputs()) {
      const RowUse& use = uses_[y] = infer(node, *y);
      if (use.kind != kRows || y->rank() <= use.axis) continue;
      const Dim size = y->dim(use.axis);
      if (size.is_constant() || is_multiple(size, row_sizes_)) continue;
      if (!is_multiple(size, other_sizes_)) row_sizes_.push_back(size);
      if (node.is("NonZero")) chosen_sizes_.push_back(size);
    }
  }
}

/// As in `split_batch`, the first input says how many rows there are.
void RowFlow::add_inputs(const StepGraph& step) {
  for (const Value* x : step.graph().inputs()) {
    if (step.variables.contains(x->name) || x->rank() == 0) continue;
    const Dim rows = x->dim(0);
    if (uses_.empty() && rows.is_constant()) fixed_rows_ = rows.value();
    if (rows.is_constant() && fixed_rows_ == 0) continue;
    uses_[x] = {kRows, true};
    if (!rows.is_constant()) row_sizes_.push_back(rows);
    for (int64_t axis = 1; axis < x->rank(); ++axis) {
      if (!x->dim(axis).is_constant()) other_sizes_.push_back(x->dim(axis));
    }
  }
}

RowUse RowFlow::of(const Value* value) const {
  const auto found = uses_.find(value);
  return found != uses_.end() ? found->second : RowUse();
}

bool RowFlow::depends_on_choice(const Value& value) const {
  return has_multiple(value.facts.shape, chosen_sizes_) ||
         has_multiple(value.facts.elements, chosen_sizes_);
}

RowUse RowFlow::infer(const Node& node, const Value& output) const {
  RowUse use;
  bool has_rows = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const RowUse given = of(node.input(i));
    if (given.kind == kFixed) continue;
    use.kind = kPooled;
    if (node.op().is(kReadsShape)) continue;
    use.reads_contents |= given.reads_contents;
    // A tensor that is made to the batch's shape, as by Expand or Range, has rows too.
    has_rows |= given.kind == kRows || (node.op().signature.decides_shape(static_cast<int>(i)) &&
                                        !output.facts.static_shape());
  }
  if (has_rows) return with_rows(node, output, use);
  return !use.reads_contents && holds_other_sizes(node, output) ? RowUse() : use;
}

/// Returns whether the node picks, from a shape, only sizes that do not grow with the rows.
bool RowFlow::holds_other_sizes(const Node& node, const Value& output) const {
  if (node.op().is(kElementwise)) return false;
  if (output.facts.elements) return !has_multiple(output.facts.elements, row_sizes_);
  // The rank is unknown, so only the axis that is asked for can tell.
  if (node.is("Shape")) return node.integer("start") != 0 && of(node.input(0)).axis == 0;
  const Node* shape = node.is("Gather") ? node.input(0)->produced_by("Shape") : nullptr;
  const std::optional<double> axis = shape != nullptr ? node.input(1)->scalar() : std::nullopt;
  return axis && static_cast<int64_t>(*axis) != of(shape->input(0)).axis;
}

RowUse RowFlow::with_rows(const Node& node, const Value& output, RowUse use) const {
  const auto source =
      std::ranges::find_if(node.inputs(), [&](const Value* x) { return of(x).kind == kRows; });
  const int64_t from = source != node.inputs().end() ? of(*source).axis : 0;
  std::optional<int64_t> axis = 0;
  if (node.op().name.starts_with("Reduce")) {
    axis = after_reduction(node, from);
  } else if (const auto shape = output.facts.static_shape();
             shape && product(*shape) == 1 && (fixed_rows_ != 1 || shape->empty())) {
    axis = std::nullopt;
  } else if (node.is("NonZero")) {
    axis = 1;
  } else if (node.is("Transpose") && output.rank() > from) {
    const Ints& order = node.ints("perm");
    axis =
        order.empty() ? output.rank() - 1 - from : std::ranges::find(order, from) - order.begin();
  } else if (node.op().is(kElementwise) && output.rank() >= 0 && source != node.inputs().end()) {
    axis = from + output.rank() - (*source)->rank();
  } else {
    axis = open_axis(output).value_or(0);
  }
  return axis ? RowUse{kRows, use.reads_contents, *axis} : use;
}

/// Returns the first axis whose size grows with the rows, or else the first that might.
std::optional<int64_t> RowFlow::open_axis(const Value& value) const {
  std::optional<int64_t> possible;
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    const Dim size = value.dim(axis);
    if (is_multiple(size, row_sizes_)) return axis;
    if (!possible && !size.is_constant() && !is_multiple(size, other_sizes_)) possible = axis;
  }
  return possible;
}

}  // namespace onward::training
