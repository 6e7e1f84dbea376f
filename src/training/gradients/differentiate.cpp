#include "training/gradients/differentiate.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ops/reduction/reductions.h"
#include "ops/training/training.h"
#include "passes/rewrite.h"
#include "passes/shape_sources.h"

namespace onward::training {

/// A Tape is one differentiation of one graph.
class Tape {
 public:
  Tape(Graph& graph, const Gradients& gradients, Strings& missing)
      : graph_(graph), gradients_(gradients), missing_(missing) {}

  /// Returns the gradients of `xs`. With `fills`, one that is zero is spelled out.
  Values run(const Values& ys, const Values& dys, const Values& xs, bool fills) {
    // As outputs, they stay alive and follow their replacements.
    const auto own = std::ssize(graph_.outputs());
    for (const Values* list : {&ys, &dys, &xs}) {
      for (Value* value : *list) graph_.add_output(value);
    }
    const auto pinned = [&](ptrdiff_t first, const Values& like) {
      return std::span(graph_.outputs()).subspan(own + first, like.size());
    };
    const auto targets = pinned(0, ys);
    const auto seeds = pinned(std::ssize(ys), dys);
    const auto sources = pinned(2 * std::ssize(ys), xs);
    do {
      find_path(targets, sources);
    } while (expand_composites());

    std::vector<Node*> nodes;
    for (Value* input : graph_.inputs()) shapes_.add(input);
    for (Node& node : graph_.nodes()) {
      for (Value* output : node.outputs()) shapes_.add(output);
      if (is_on_path(node)) nodes.push_back(&node);
    }
    Builder b(graph_);
    for (size_t i = 0; i < ys.size(); ++i) add(b, targets[i], seeds[i]);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) pass_back(**node);

    Values results;
    for (Value* x : sources) {
      results.push_back(sum_of(x) != nullptr || !fills ? sum_of(x) : zeros_like(b, x));
    }
    graph_.set_outputs({graph_.outputs().begin(), graph_.outputs().begin() + own});
    return results;
  }

  Tape within(Graph& inner) const { return {inner, gradients_, missing_}; }

  bool is_on_path(const Value* value) const { return on_path_.contains(value); }

  bool passes(const Node& node, size_t input) const {
    const Gradient* gradient = gradient_of(node);
    return node.input(input) != nullptr && !node.op().is(kReadsShape) &&
           (gradient == nullptr || input < gradient->inputs);
  }

  Value* sum_of(const Value* value) const {
    const auto it = sums_.find(value);
    return it != sums_.end() ? it->second : nullptr;
  }

  void add(Builder& b, const Value* value, Value* gradient) {
    if (!is_on_path(value)) return;
    if (gradient->rank() < 0 && value->rank() >= 0)
      gradient = ops::with_rank(b(gradient), value->rank());
    Value*& sum = sums_[value];
    sum = sum != nullptr ? b(sum) + b(gradient) : gradient;
  }

  Expr shape_of(Builder& b, Value* value) const {
    if (const auto shape = value->facts.static_shape()) return b.ints(*shape);
    Value* built = value->facts.shape ? shapes_.build(b, value->shape()) : nullptr;
    return built != nullptr ? b(built) : b(value).dims();
  }

  Value* zeros_like(Builder& b, Value* value) const {
    return b(value).like(0).with("Expand", shape_of(b, value));
  }

 private:
  const Gradient* gradient_of(const Node& node) const {
    const auto it = gradients_.find(node.op().name);
    return it != gradients_.end() ? &it->second : nullptr;
  }

  bool is_on_path(const Node& node) const {
    const auto is_on = [&](const Value* value) { return is_on_path(value); };
    return std::ranges::any_of(node.outputs(), is_on) && std::ranges::any_of(node.inputs(), is_on);
  }

  /// The path is what depends on the sources, and what the targets depend on.
  void find_path(std::span<Value* const> targets, std::span<Value* const> sources) {
    std::unordered_set<const Value*> varies(sources.begin(), sources.end());
    for (const Node& node : graph_.nodes()) {
      const bool quantizes = gradient_of(node) != nullptr && gradient_of(node)->quantizes;
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        if (!passes(node, i) || !varies.contains(node.input(i))) continue;
        for (const Value* y : node.outputs()) {
          if (is_float(y->dtype()) || quantizes || !is_float(node.input(i)->dtype()))
            varies.insert(y);
        }
      }
    }
    on_path_.clear();
    const auto mark = [&](const Value* value) {
      if (varies.contains(value)) on_path_.insert(value);
    };
    std::ranges::for_each(targets, mark);
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (std::ranges::none_of(node->outputs(), [&](const Value* y) { return is_on_path(y); }))
        continue;
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        if (passes(*node, i)) mark(node->input(i));
      }
    }
  }

  bool has_rule(const Node& node) const {
    const Gradient* gradient = gradient_of(node);
    const auto is_on = [&](const Value* value) { return is_on_path(value); };
    return gradient != nullptr && gradient->rule &&
           (!gradient->accepts || gradient->accepts(node, is_on));
  }

  /// Their parts wait for the next round, when the path is known again.
  bool expand_composites() {
    std::unordered_set<const Node*> chosen;
    for (const Node& node : graph_.nodes()) {
      if (is_on_path(node) && !has_rule(node)) chosen.insert(&node);
    }
    const auto expand = [&](Builder& b, const Node& node) -> Replacement {
      const Gradient* gradient = gradient_of(node);
      if (chosen.erase(&node) == 0 || (gradient != nullptr && gradient->quantizes)) return {};
      if (gradient != nullptr && gradient->expand) return gradient->expand(b, node);
      return node.op().decompose ? decompose(b, node) : Replacement();
    };
    return !chosen.empty() && rewrite(graph_, {{"expand_for_gradient", {}, expand}}, {});
  }

  void pass_back(Node& node) {
    Builder b(graph_);
    const std::string name = node.name + "/gradient";
    b.name_nodes(name);
    const Backward backward(*this, b, node);
    const auto note_missing = [&](const std::string& reason) {
      missing_.push_back(node.describe() + reason);
      // The inputs get stand-in gradients, so that the rules of earlier nodes still run and can
      // report what they lack.
      for (Value* x : node.inputs()) {
        if (is_on_path(x) && x->facts.type.is_tensor()) add(b, x, zeros_like(b, x));
      }
    };
    if (!has_rule(node)) return note_missing("");
    if (std::ranges::none_of(node.outputs(), [&](const Value* y) { return sum_of(y) != nullptr; }))
      return;
    try {
      gradient_of(node)->rule(backward);
    } catch (Error& error) {
      if (error.code() == ErrorCode::kNotImplemented)
        return note_missing(text(": {}", error.what()));
      error.add_context("the gradient of " + node.describe());
      throw;
    }
  }

  Graph& graph_;
  const Gradients& gradients_;
  Strings& missing_;
  std::unordered_set<const Value*> on_path_;
  std::unordered_map<const Value*, Value*> sums_;
  ShapeSources shapes_;
};

bool Backward::has_dy(size_t i) const {
  return i < node.outputs().size() && tape_.sum_of(node.output(i)) != nullptr;
}

Expr Backward::dy(size_t i) const {
  return has_dy(i) ? b(tape_.sum_of(node.output(i))) : zeros_like(node.output(i));
}

bool Backward::wants(size_t i) const {
  return tape_.passes(node, i) && tape_.is_on_path(node.input(i));
}

void Backward::give_summed(size_t i, Expr gradient) const {
  if (wants(i)) give(i, sum_to(gradient, node.output()->facts.shape, node.input(i)));
}

void Backward::give_to(const Value* value, Value* gradient) const { tape_.add(b, value, gradient); }

Expr Backward::shape_of(Value* value) const { return tape_.shape_of(b, value); }

Expr Backward::zeros_like(Value* value) const { return b(tape_.zeros_like(b, value)); }

Expr Backward::sum_to(Expr gradient, const std::optional<Dims>& from, Value* target) const {
  const auto when_planned = [&] { return gradient.with(ops::kSumToShape, shape_of(target)); };
  if (!from || target->rank() < 0) return when_planned();
  const int64_t added = std::ssize(*from) - target->rank();
  Ints axes;
  for (int64_t axis = added; axis < std::ssize(*from); ++axis) {
    const Dim size = target->dim(axis - added);
    if (size == (*from)[axis] || differ(size, 1)) continue;
    if (size != 1) return when_planned();
    axes.push_back(axis);
  }
  if (added == 0) return axes.empty() ? gradient : gradient.reduce("ReduceSum", axes);
  const Ints leading = iota(0, added);
  axes.insert(axes.begin(), leading.begin(), leading.end());
  return gradient.reduce("ReduceSum", axes).squeeze(leading);
}

Values Backward::differentiate(Graph& inner, const Values& ys, const Values& dys,
                               const Values& xs) const {
  return tape_.within(inner).run(ys, dys, xs, true);
}

namespace {

/// The attribute that is added says where the outputs' gradients end and the inputs begin.
void by_user_operator(const Backward& g, const std::string& op) {
  Values inputs;
  for (size_t i = 0; i < g.node.outputs().size(); ++i) inputs.push_back(g.dy(i));
  inputs.insert(inputs.end(), g.node.inputs().begin(), g.node.inputs().end());
  Attributes attributes = g.node.attributes();
  attributes.emplace_back("onward_outputs", g.node.outputs().size());
  const Values results = g.b.node(op, inputs, std::move(attributes), g.node.inputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!g.wants(i)) continue;
    const Expr gradient = g.b.op(ops::kExpectShape, {results[i], g.shape_of(g.x(i))},
                                 {{"role", text("the gradient of input {}", i)}});
    g.give(i, gradient.cast(g.x(i)->dtype()));
  }
}

}  // namespace

Gradients gradient_rules(const std::map<std::string, std::string>& users) {
  Gradients gradients;
  for (const auto add_family :
       {add_attention_gradients, add_control_gradients, add_convolution_gradients,
        add_elementwise_gradients, add_indexing_gradients, add_linear_gradients,
        add_normalization_gradients, add_pooling_gradients, add_quantized_gradients,
        add_recurrent_gradients, add_reduction_gradients, add_resize_gradients,
        add_sampling_gradients, add_shape_gradients, add_signal_gradients,
        add_training_gradients}) {
    add_family(gradients);
  }
  for (const auto& [name, op] : users) {
    gradients[name] = {[op = op](const Backward& g) { by_user_operator(g, op); }};
  }
  return gradients;
}

Values differentiate(Graph& graph, const Values& ys, const Values& dys, const Values& xs,
                     const Gradients& gradients) {
  Strings missing;
  Values results = Tape(graph, gradients, missing).run(ys, dys, xs, false);
  if (missing.empty()) return results;
  std::ranges::reverse(missing);
  fail(ErrorCode::kNotImplemented,
       "these nodes have no gradient:\n  {}\nFreeze the weights before them, or give gradients of "
       "your own.",
       join(missing, "\n  "));
}

}  // namespace onward::training
