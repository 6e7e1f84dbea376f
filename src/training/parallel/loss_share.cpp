#include "training/parallel/loss_share.h"

#include "ops/training.h"
#include "passes/rewrite.h"
#include "training/parallel/excerpt.h"

namespace onward::training {
namespace {

/// The same number, before it was copied, converted, reshaped or averaged with nothing.
Value* origin_of(Value* number) {
  while (const Node* node = number->producer()) {
    const bool keeps =
        node->op().is(kView) || node->is("Identity") || node->is("Cast") || node->is("ReduceMean");
    const auto shape = keeps ? node->input(0)->facts.static_shape() : std::nullopt;
    if (!shape || product(*shape) != 1 || !is_float(node->input(0)->dtype())) break;
    number = node->input(0);
  }
  return number;
}

/// The count, where a divisor is kept from being 0 as Where(count == 0, 1, count) or Max(count, 1).
Value* unguarded(Value* divisor) {
  const Node* node = origin_of(divisor)->producer();
  if (node != nullptr && node->is("Where") && node->input(1)->scalar()) return node->input(2);
  const bool is_bound = node != nullptr && (node->is("Max") || node->is("Clip")) &&
                        node->input(1) != nullptr && node->input(2) == nullptr &&
                        node->input(1)->scalar().value_or(2) <= 1;
  return is_bound ? node->input(0) : divisor;
}

std::optional<StepGraph> counter_of(const StepGraph& step, Value* count) {
  StepGraph checked = excerpt(step, {count});
  // Checking the labels' shape would take the model's output.
  rewrite(checked.graph(), {{"trust_shapes", {ops::kExpectShape}, decompose}}, {});
  StepGraph counter = excerpt(checked, checked.graph().outputs());
  const bool follows_from_batch = counter.variables.empty() && !counter.model.inputs.empty() &&
                                  std::ranges::none_of(counter.graph().nodes(), &Node::has_effect);
  return follows_from_batch ? std::optional(std::move(counter)) : std::nullopt;
}

}  // namespace

std::optional<StepGraph> share_loss(StepGraph& step) {
  Values outputs = step.graph().outputs();
  Expr part = step.b(outputs[0]);
  std::optional<StepGraph> counter;
  const Node* quotient = origin_of(part)->produced_by("Div");
  if (quotient != nullptr && quotient->output()->rank() == 0)
    counter = counter_of(step, unguarded(quotient->input(1)));
  if (counter) part = step.b(quotient->input(0)).cast(part->dtype());
  outputs[0] = part * step.control(&Controls::loss_share).cast(part->dtype());
  step.graph().set_outputs(outputs);
  return counter;
}

}  // namespace onward::training
