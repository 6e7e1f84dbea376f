#include "training/losses.h"

#include "base/error.h"
#include "graph/ports.h"
#include "ops/decomposition.h"
#include "ops/training/training.h"
#include "training/file_edits.h"

namespace onward::training {
namespace {

using enum LossSettings::Kind;

Expr mean_of_all(Expr x) { return x.then("ReduceMean", {{"keepdims", 0}}); }

/// Returns the model's own input of that name, if it has one.
Expr add_input(Builder& b, Model& model, const Port& port) {
  if (Value* own = input_named(model, port.name)) return b(own);
  model.inputs.push_back(port);
  return b(model.graph->add_input(port.name, port.facts()));
}

/// Returns the output, with the rank that the file declares if no other is known. Each run checks
/// that.
Expr chosen_output(Builder& b, const Model& model, std::string_view name) {
  const size_t i = choose_output(model.outputs, name);
  const Expr y = b(model.graph->outputs()[i]);
  const Port& port = model.outputs[i];
  require(y->facts.type.is_tensor() && is_float(y->dtype()),
          "a loss needs floats, but the output '{}' is a {}", port.name, y->facts.type);
  return y->rank() < 0 && port.shape ? ops::with_rank(y, std::ssize(*port.shape)) : y;
}

/// Adds an input with a label for each element of a tensor of this shape. Nothing is broadcast,
/// since that would hide a mistake.
Expr labels_for(Builder& b, Model& model, DType dtype, Expr shape) {
  const Dim rank = shape->dim(0);
  Port port = {std::string(kLabels), {dtype}};
  if (rank.is_constant()) port.shape.emplace(rank.value());
  for (size_t i = 0; shape->facts.elements && i < port.shape->size(); ++i) {
    if (const Dim& size = (*shape->facts.elements)[i]; size.is_constant())
      (*port.shape)[i] = size.value();
  }
  return b.op(ops::kExpectShape, {add_input(b, model, port), shape}, {{"role", "the labels"}})
      .cast(dtype);
}

/// A model that ends in `op` has taken the loss's first step, which must not be taken twice.
Expr before(std::string_view op, Expr y, int64_t axis = 0) {
  Value* source = y;
  while (const Node* copy = source->produced_by("Identity")) source = copy->input(0);
  const Node* node = source->produced_by(op);
  const bool is_same = node != nullptr && (!node->has("axis") ||
                                           resolve_axis(node->integer("axis"), y->rank()) == axis);
  return is_same ? y.builder()(node->input(0)) : y;
}

void require_below(Expr labels, Expr classes) {
  Builder& b = labels.builder();
  const Expr zero = b.ints({0});
  const Expr all = b.concat({zero, labels.reshape({-1})});
  const Expr least = all.reduce("ReduceMin", {0}, false);
  const Expr most = all.reduce("ReduceMax", {0}, false);
  const Expr is_negative = least.with("Less", least.like(0));
  b.op(ops::kRequire,
       {is_negative.then("Not").with("And", most.with("Less", classes.reshape({}))),
        b.where(is_negative, least, most)},
       {{"message",
         "expected each label to be a class of the model's, counted from 0, or the loss's "
         "'ignore_index', got {}"}});
}

/// Labels that were mixed or smoothed may be off by a rounding error, so a little is allowed.
void require_probabilities(Expr labels) {
  constexpr double kSlack = 1e-5;
  constexpr double kLargestShown = 1e15;
  Builder& b = labels.builder();
  const Expr all = b.concat({labels.like(0).reshape({1}), labels.reshape({-1})});
  const Expr least = all.reduce("ReduceMin", {0}, false);
  const Expr most = all.reduce("ReduceMax", {0}, false);
  const Expr is_below = least.with("Less", least.like(-kSlack));
  const Expr is_above = most.with("Greater", most.like(1 + kSlack));
  const Expr worst =
      b.where(is_below, least.then("Floor"), b.where(is_above, most.then("Ceil"), most.like(0)));
  b.op(ops::kRequire,
       {is_below.with("Or", is_above).then("Not"),
        b.op("Clip", {worst, worst.like(-kLargestShown), worst.like(kLargestShown)})
            .cast(DType::kInt64)},
       {{"message",
         "expected each label of bce_with_logits to be from 0 to 1, got {} (rounded outwards)"}});
}

Expr cross_entropy(Builder& b, Model& model, const LossSettings& loss, Expr y) {
  const int64_t rank = std::ssize(y->shape());
  require(rank == 3 || loss.kind != kNextToken,
          "next_token needs logits of shape [rows, tokens, vocabulary], got {}", y->shape());
  require(rank > 0, "cross_entropy needs an axis of classes, but the output is a scalar");
  const int64_t axis = resolve_axis(loss.axis.value_or(rank <= 3 ? -1 : 1), rank);
  const Expr logits = ops::widened(before("Softmax", y, axis));
  const Expr classes = y.dim(axis);
  const Expr given =
      labels_for(b, model, DType::kInt64, b.concat({y.dims(0, axis), y.dims(axis + 1)}));
  const Expr is_ignored = given.with("Equal", b.integer(loss.ignore_index));
  const Expr labels = b.where(is_ignored, b.integer(0), given);
  require_below(labels, classes);

  const Expr zero = logits.like(0);
  Value* table = nullptr;
  if (!loss.class_weights.empty()) {
    table = b.op(ops::kExpectShape,
                 {b.constant(Tensor::of(loss.class_weights).cast(zero->dtype())), classes},
                 {{"role", "'class_weights'"}});
  }
  const Expr losses =
      b.op(ops::kCrossEntropy, {logits, b.where(is_ignored, b.integer(-1), given), table},
           {{"axis", axis}, {"smoothing", loss.label_smoothing}});
  const auto total = [](Expr x) { return x.then("ReduceSum", {{"keepdims", 0}}); };
  const Expr count = total(
      b.where(is_ignored, zero, table != nullptr ? ops::gather(b(table), labels) : zero.like(1)));
  // A batch whose labels are all ignored has a loss of 0.
  return total(losses) / b.where(count.with("Equal", zero), zero.like(1), count);
}

/// Returns a vector for each row, from one for each token if that is what the model gives.
Expr pooled_rows(const Model& model, Expr y, Pooling pooling) {
  const size_t rank = y->shape().size();
  require(
      rank == 2 || rank == 3,
      "contrastive needs an output of shape [rows, features] or [rows, tokens, features], got {}",
      y->shape());
  if (rank == 2) return y;
  Builder& b = y.builder();
  if (pooling == Pooling::kFirst) return ops::gather(y, b.integer(0), 1);
  // The vectors are normalized, so a sum does what a mean would.
  Value* mask = input_named(model, "attention_mask");
  return (mask != nullptr ? y * b(mask).cast(y->dtype()).unsqueeze({2}) : y)
      .reduce("ReduceSum", {1}, false);
}

/// Each pair's first row must tell its second from the second rows of all other pairs.
Expr contrastive(Builder& b, const Model& model, const LossSettings& loss, Expr y) {
  const Expr rows = pooled_rows(model, y, loss.pooling);
  const Expr count = rows.dim(0).reshape({});
  b.op(ops::kRequire, {count.with("Mod", b.integer(2)).with("Equal", b.integer(0)), count},
       {{"message", "expected the rows of a contrastive loss to come in pairs, got {} rows"}});
  const Expr units =
      rows / (rows * rows).reduce("ReduceSum", {1}).with("Max", rows.like(1e-24)).then("Sqrt");
  const Expr pairs = ops::positions(rows.dim(0) / 2);
  const Expr scores = ops::gather(units, pairs * 2)
                          .with("MatMul", ops::gather(units, pairs * 2 + 1).transpose({1, 0}));
  return mean_of_all(b.op(ops::kCrossEntropy, {scores / loss.temperature, pairs}));
}

/// Minimizing the mean of a classifier's scores is never what was meant, so an output that is more
/// than one number must be named.
void check_is_loss(const Model& model, std::string_view name) {
  const std::string_view remedy =
      "set 'loss' to cross_entropy, mse, l1, bce_with_logits, next_token, contrastive, a graph";
  require(name.empty() || std::ranges::count(model.outputs, name, &Port::name) > 0,
          "'{}' is neither a loss nor an output of the model; {} or an output's name", name,
          remedy);
  if (!name.empty()) return;
  const size_t i = choose_output(model.outputs, name);
  const Value* y = model.graph->outputs()[i];
  const auto is_one = [](const Dim& size) { return size.is_constant() && size.value() == 1; };
  require(y->rank() < 0 || std::ranges::all_of(y->shape(), is_one),
          "there is no loss, and the output '{}' is not one number; {} or that name",
          model.outputs[i].name, remedy);
}

/// Its inputs are the model's outputs of the same names, or else its first is the chosen output.
/// The others come from the batch.
Expr by_graph(Builder& b, Model& model, std::string_view output, const Model& own) {
  const auto own_output = [&](const Port& port) { return output_named(model, port.name); };
  require(!own.inputs.empty() && !own.outputs.empty(),
          "expected the loss's graph to have an input and an output");
  const bool is_by_name = std::ranges::any_of(own.inputs, own_output);
  Values arguments;
  for (const Port& port : own.inputs) {
    Value* argument =
        !is_by_name && arguments.empty() ? chosen_output(b, model, output) : own_output(port);
    if (argument == nullptr)
      argument = port.default_value ? b.constant(*port.default_value) : add_input(b, model, port);
    require(argument->facts.type.matches(port.type),
            "the loss's graph takes '{}' as a {}, but the model has a {}", port.name, port.type,
            argument->facts.type);
    arguments.push_back(argument);
  }
  const Expr result = b(b.inline_graph(*own.graph, arguments)[0]);
  require(result->facts.type.is_tensor() && is_float(result->dtype()),
          "expected the loss's graph to give floats, got a {}", result->facts.type);
  return mean_of_all(ops::widened(result));
}

}  // namespace

Expr add_loss(Builder& b, Model& model, const LossSettings& loss, std::string_view output,
              const Model* own) {
  b.name_nodes("loss");
  if (loss.kind == kGraph) return by_graph(b, model, output, *own);
  if (loss.kind == kOutput) check_is_loss(model, output);
  if (loss.kind == kNextToken && output.empty() && output_named(model, "logits") != nullptr)
    output = "logits";
  const Expr given = chosen_output(b, model, output);
  if (loss.kind == kCrossEntropy || loss.kind == kNextToken)
    return cross_entropy(b, model, loss, given);
  if (loss.kind == kContrastive) return contrastive(b, model, loss, ops::widened(given));
  const Expr y = ops::widened(loss.kind == kBceWithLogits ? before("Sigmoid", given) : given);
  if (loss.kind == kOutput) return mean_of_all(y);
  const Expr labels = labels_for(b, model, y->dtype(), y.dims());
  if (loss.kind == kBceWithLogits) {
    require_probabilities(labels);
    return mean_of_all(y.then("Softplus") - y * labels);
  }
  const Expr error = y - labels;
  return mean_of_all(loss.kind == kMse ? error * error : error.then("Abs"));
}

}  // namespace onward::training
