#include "training/parallel/loss_share.h"

#include <cmath>

#include "base/error.h"
#include "ops/training/training.h"
#include "passes/queries.h"
#include "passes/rewrite.h"
#include "training/parallel/excerpt.h"
#include "training/parallel/row_flow.h"

namespace onward::training {
namespace {

using enum RowUse::Kind;

bool is_one_number(const Value& value) {
  const auto shape = value.facts.static_shape();
  const Node* node = value.producer();
  // The reduction of a tensor of unknown rank has no known shape either.
  return shape ? product(*shape) == 1
               : node != nullptr && node->op().name.starts_with("Reduce") &&
                     node->input(1) == nullptr;
}

/// It gives its first input's numbers, in some type and shape.
bool copies(const Node& node) {
  return node.op().is(kView) ||
         is_one_of(node, {"Cast", "Identity", "Transpose", ops::kStopGradient});
}

/// It is linear in its float inputs taken together.
bool is_linear(const Node& node) {
  return copies(node) || is_one_of(node, {"Add", "Concat", "Gather", "Mean", "Neg", "ReduceMean",
                                          "ReduceSum", "Slice", "Sub", "Sum", "Where"});
}

/// Returns the number, if the value is a constant or a size that is one.
std::optional<double> known_number(const Value* value) {
  while (!value->facts.elements && value->producer() != nullptr && copies(*value->producer()))
    value = value->producer()->input(0);
  const auto sizes = value->facts.elements ? to_ints(*value->facts.elements) : std::nullopt;
  return sizes && sizes->size() == 1 ? std::optional<double>(sizes->front()) : value->scalar();
}

/// Returns the graph that computes these values from the batch alone, if one does.
std::optional<StepGraph> counter_of(const StepGraph& step, const Values& counts) {
  StepGraph checked = excerpt(step, counts);
  // Checking the labels' shape would take the model's output.
  rewrite(checked.graph(), {{"trust_shapes", {ops::kExpectShape}, decompose}}, {});
  StepGraph counter = excerpt(checked, checked.graph().outputs());
  const bool follows_from_batch = counter.variables.empty() && !counter.model.inputs.empty() &&
                                  std::ranges::none_of(counter.graph().nodes(), &Node::has_effect);
  return follows_from_batch ? std::optional(std::move(counter)) : std::nullopt;
}

class Sharer {
 public:
  explicit Sharer(StepGraph& step) : step_(step), b_(step.b), flow_(step) {}

  const Values& counts() const { return counts_; }

  /// Returns these rows' part in what a value without rows would be for the whole batch.
  Value* part(Value* value) {
    return remembered(parts_, value, [&]() -> Value* {
      if (Value* known = whole(value)) return b_(known) * row_share(value->dtype());
      const Node* node = value->producer();
      if (!is_float(value->dtype()) || flow_.of(value).kind == kRows) refuse(*value);
      if (pools_rows(*node)) return part_of_rows(*node);
      if (node->is("Div") && is_fixed_batch_size(node->input(1)) && is_sum(node->input(0)))
        return b_(part(node->input(0))) / b_(node->input(1)) * row_share(value->dtype());
      if (node->is("Mul") && whole(node->input(0)) != nullptr)
        return b_(whole(node->input(0))) * b_(part(node->input(1)));
      const bool scales = is_one_of(*node, {"Div", "Mul"});
      if (!scales && !is_linear(*node)) refuse(*value);
      Values inputs = node->inputs();
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] == nullptr || (i > 0 && copies(*node))) continue;
        const bool is_term = is_float(inputs[i]->dtype()) && !(scales && i > 0);
        inputs[i] = is_term ? part(inputs[i]) : whole(inputs[i]);
        if (inputs[i] == nullptr) refuse(*value);
      }
      return b_.copy(*node, inputs).output();
    });
  }

 private:
  using Memory = std::unordered_map<const Value*, Value*>;

  static Value* remembered(Memory& memory, const Value* value, FunctionRef<Value*()> make) {
    if (const auto known = memory.find(value); known != memory.end()) return known->second;
    return memory[value] = make();
  }

  [[noreturn]] static void refuse(const Value& value) {
    const Node* node = value.producer();
    while (node != nullptr && copies(*node) && node->input(0)->producer() != nullptr)
      node = node->input(0)->producer();
    fail(ErrorCode::kNotImplemented,
         "the loss cannot be divided among ranks or micro-batches, since {} needs the whole batch; "
         "make it a sum or a mean of the rows' own losses, or such a sum over a count that follows "
         "from the batch alone, or else train in one process with one micro-batch",
         node != nullptr ? node->describe() : text("'{}'", value.name));
  }

  Expr row_share(DType dtype) { return step_.control(&Controls::row_share).cast(dtype); }

  bool pools_rows(const Node& node) const {
    return !node.op().is(kReadsShape) && std::ranges::any_of(node.inputs(), [&](const Value* x) {
      return flow_.of(x).kind == kRows;
    });
  }

  /// Returns whether the value adds up what each row gives.
  bool is_sum(const Value* value) const {
    const Node* node = value->producer();
    if (node == nullptr || flow_.of(value).kind != kPooled) return false;
    if (pools_rows(*node))
      return is_one_of(*node, {"Gemm", "MatMul", "ReduceL1", "ReduceSum", "ReduceSumSquare"});
    return (copies(*node) || is_one_of(*node, {"Neg", "ReduceSum"})) && is_sum(node->input(0));
  }

  /// An exporter makes a constant of the number of rows or elements, if that cannot vary.
  bool is_fixed_batch_size(const Value* divisor) const {
    const auto rows = static_cast<double>(flow_.fixed_rows());
    const double number = known_number(divisor).value_or(0);
    return rows > 1 && number > 0 && std::fmod(number, rows) == 0;
  }

  Value* part_of_rows(const Node& node) {
    const bool is_mean = (node.is("ReduceMean") && !flow_.depends_on_choice(*node.input(0))) ||
                         (flow_.fixed_rows() == 1 && copies(node));
    if (!is_mean && !is_sum(node.output())) refuse(*node.output());
    const Expr own = b_(with_whole_factors(node));
    return is_mean ? own * row_share(own->dtype()) : own;
  }

  /// Rows may be scaled before they are added up, as in the sum of x / n. This gives the node's
  /// output with the whole batch's n.
  Value* with_whole_factors(const Node& node) {
    return remembered(scaled_, node.output(), [&] {
      Values inputs = node.inputs();
      for (Value*& x : inputs) {
        if (x == nullptr || !is_float(x->dtype())) continue;
        const Node* source = x->producer();
        if (flow_.of(x).kind == kPooled && is_one_number(*x)) {
          if (whole(x) == nullptr) refuse(*x);
          x = whole(x);
        } else if (flow_.of(x).kind == kRows && source != nullptr &&
                   (is_linear(*source) || is_one_of(*source, {"Div", "Mul"}))) {
          x = with_whole_factors(*source);
        }
      }
      return inputs == node.inputs() ? node.output() : b_.copy(node, inputs).output();
    });
  }

  /// Returns what a value without rows would be for the whole batch. The result is null if that
  /// cannot be known before the model has run on all the rows.
  Value* whole(Value* value) {
    const RowUse use = flow_.of(value);
    if (use.kind != kPooled) return use.kind == kFixed ? value : nullptr;
    return remembered(wholes_, value, [&]() -> Value* {
      const Node& node = *value->producer();
      if (is_sum(value) && is_one_number(*value)) {
        if (Value* total = total_of(value)) return total;
      }
      if (node.op().is(kElementwise) || copies(node)) return with_whole_inputs(node);
      if (!is_one_number(*value) || flow_.depends_on_choice(*value)) return nullptr;
      if (!pools_rows(node)) return use.reads_contents ? nullptr : grown(value);
      const Expr x = b_(node.input(0));
      if (flow_.depends_on_choice(*x)) return nullptr;
      if (is_sum(value) && !use.reads_contents) return grown(value);
      Value* sum =
          node.is("ReduceMean") ? total_of(x.then("ReduceSum", {{"keepdims", 0}})) : nullptr;
      return sum != nullptr ? b_(sum) / b_(grown(x.then("Size"))).cast(x->dtype()) : sum;
    });
  }

  Value* with_whole_inputs(const Node& node) {
    Values inputs = node.inputs();
    for (Value*& x : std::span(inputs).first(copies(node) ? 1 : inputs.size())) {
      if (x == nullptr) continue;
      x = whole(x);
      if (x == nullptr) return nullptr;
    }
    return b_.copy(node, inputs).output();
  }

  /// Takes a number that grows with the rows, such as a size, to that of all rows.
  Value* grown(Value* size) {
    const Expr all = b_(size).cast(DType::kFloat64) / row_share(DType::kFloat64);
    return (is_float(size->dtype()) ? all : all.then("Round")).cast(size->dtype());
  }

  /// Returns the count over the whole batch, or null unless it follows from the batch alone.
  Value* total_of(Value* count) {
    if (!counter_of(step_, {count})) return nullptr;
    counts_.push_back(count);
    const Expr total = step_.total(counts_.size() - 1).cast(count->dtype());
    return count->rank() > 0 ? total.reshape(Ints(count->rank(), 1)) : total;
  }

  StepGraph& step_;
  Builder& b_;
  RowFlow flow_;
  Values counts_;
  Memory parts_;
  Memory scaled_;
  Memory wholes_;
};

}  // namespace

std::optional<StepGraph> share_loss(StepGraph& step) {
  Sharer sharer(step);
  Values outputs = step.graph().outputs();
  outputs[0] = sharer.part(outputs[0]);
  step.graph().set_outputs(outputs);
  return sharer.counts().empty() ? std::nullopt : counter_of(step, sharer.counts());
}

}  // namespace onward::training
