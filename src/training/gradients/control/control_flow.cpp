// A subgraph's gradient is another subgraph, which first computes the original's values again.

#include "base/error.h"
#include "passes/queries.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// Throws if computing it again could give something else, or it handles more than tensors.
void require_repeatable(const Node& node) {
  for (const auto& [name, graph] : node.subgraphs) {
    for (const Node& inner : graph->nodes()) {
      if (!inner.has_effect()) continue;
      fail(ErrorCode::kNotImplemented, "it holds {}, which cannot be run a second time",
           inner.describe());
    }
    for (const Values* ports : {&graph->inputs(), &graph->outputs()}) {
      for (const Value* port : *ports) {
        if (!port->facts.type.is_tensor())
          fail(ErrorCode::kNotImplemented, "it passes on a {}", port->facts.type);
      }
    }
  }
}

/// Returns the positions from `first` to `end` that pass a test.
std::vector<size_t> positions_where(size_t first, size_t end, FunctionRef<bool(size_t)> test) {
  std::vector<size_t> result;
  for (size_t i = first; i < end; ++i) {
    if (test(i)) result.push_back(i);
  }
  return result;
}

Values pick(const Values& values, const std::vector<size_t>& positions) {
  Values result;
  for (const size_t i : positions) result.push_back(values[i]);
  return result;
}

void branches(const Backward& g) {
  require_repeatable(g.node);
  const auto wanted =
      positions_where(1, g.node.inputs().size(), [&](size_t i) { return g.wants(i); });
  const auto given =
      positions_where(0, g.node.outputs().size(), [&](size_t i) { return g.has_dy(i); });
  Values inputs = g.node.inputs();
  const auto own = std::ssize(inputs);
  for (const size_t i : given) inputs.push_back(g.dy(i));

  std::vector<Subgraph> subgraphs;
  for (const auto& [name, branch] : g.node.subgraphs) {
    auto graph = std::make_unique<Graph>(g.b.graph().ops(), true);
    Values inner = {nullptr};
    for (size_t i = 1; i < inputs.size(); ++i)
      inner.push_back(graph->add_input({}, inputs[i]->facts));
    const Values ys =
        Builder(*graph).inline_graph(*branch, {inner.begin() + 1, inner.begin() + own});
    graph->set_outputs(g.differentiate(*graph, pick(ys, given), {inner.begin() + own, inner.end()},
                                       pick(inner, wanted)));
    subgraphs.push_back({name, std::move(graph)});
  }
  const Values results = g.b.node("If", inputs, {}, wanted.size(), std::move(subgraphs),
                                  static_cast<int>(inputs.size()) - 1);
  for (size_t i = 0; i < wanted.size(); ++i) g.give(wanted[i], results[i]);
}

/// Returns the one node that reads the value, if that takes a single row.
const Node* row_reader(const Value& value) {
  const auto use =
      std::ranges::find_if(value.uses(), [](const Use& each) { return each.node->is("Gather"); });
  const bool takes_row = use != value.uses().end() && has_one_reader(value) &&
                         use->node->integer("axis") == 0 && use->node->input(1)->rank() == 0;
  return takes_row ? use->node : nullptr;
}

/// The forward Loop keeps the values that it carried into each trip, and another goes back over
/// them.
class LoopGradient {
 public:
  explicit LoopGradient(const Backward& g)
      : g_(g), body_(g.node.subgraph("body")), own_(g.node.inputs().size() - g.node.capture_count) {
    require_repeatable(g.node);
    carried_ = std::max<size_t>(own_, 2) - 2;
    floats_ = positions_where(0, carried_, [&](size_t i) { return is_float(g.x(2 + i)->dtype()); });
    scans_ =
        positions_where(carried_, g.node.outputs().size(), [&](size_t i) { return g.has_dy(i); });
    wanted_ = positions_where(own_, g.node.inputs().size(), [&](size_t i) { return g.wants(i); });
  }

  void build() {
    Values carried;
    for (const size_t i : floats_)
      carried.push_back(g_.has_dy(i) ? static_cast<Value*>(g_.dy(i)) : nullptr);
    Values captures = g_.node.inputs();
    for (const size_t i : scans_) captures.push_back(g_.dy(i));
    const Values recorded = record();
    for (size_t i = 0; i < carried.size(); ++i) {
      if (carried[i] == nullptr) carried[i] = g_.zeros_like(recorded[floats_[i]]);
    }
    for (const size_t i : wanted_) carried.push_back(g_.zeros_like(g_.x(i)));
    captures.insert(captures.end(), recorded.end() - static_cast<ptrdiff_t>(carried_) - 1,
                    recorded.end());
    const Expr trips = g_.b(recorded.back()).dim(0);
    const Values results =
        ops::build_loop(g_.b, trips, carried, captures,
                        [&](auto&&... arguments) { return trip_back(arguments...); });

    auto result = results.begin();
    for (const size_t i : floats_) g_.give(2 + i, *result++);
    auto rows = result + std::ssize(wanted_);
    for (size_t k = 0; k < wanted_.size(); ++k) {
      Expr sum = g_.b(*result++);
      if (by_rows_[k]) {
        const Expr indices = g_.b(*rows++).cast(DType::kInt64).reshape({-1, 1});
        const Expr updates =
            g_.b(*rows++).reshape_to(g_.b.concat({trips, g_.x(wanted_[k]).dims(1)}));
        sum = g_.b.op("ScatterND", {sum, indices, updates}, {{"reduction", "add"}});
      }
      g_.give(wanted_[k], sum);
    }
  }

 private:
  /// Replaces the Loop by one that also stacks its carried values, and then its trips' numbers.
  Values record() const {
    std::vector<Subgraph> subgraphs;
    Graph& body = *subgraphs.emplace_back(Subgraph{"body", clone(body_)}).graph;
    for (size_t i = 0; i < carried_; ++i) body.add_output(body.inputs()[2 + i]);
    body.add_output(body.inputs()[0]);
    const size_t count = body.outputs().size() - 1;
    Values outputs =
        Builder(g_.b.graph(), &g_.node)
            .node("Loop", g_.node.inputs(), {}, count, std::move(subgraphs), g_.node.capture_count);
    for (size_t i = 0; i < g_.node.outputs().size(); ++i)
      g_.b.graph().replace_uses(g_.y(i), outputs[i]);
    return outputs;
  }

  /// `outer` has the Loop's inputs, the scan outputs' gradients, and what was recorded.
  Values trip_back(Builder& b, Expr done, const Values& sums, const Values& outer) {
    const Expr trip = b(outer.back()).dim(0).reshape({}) - 1 - done;
    const size_t first_dy = g_.node.inputs().size();
    Values arguments = {trip, b.scalar(DType::kBool, 1)};
    for (size_t i = 0; i < carried_; ++i) {
      const Expr stack = b(outer[first_dy + scans_.size() + i]);
      arguments.push_back(ops::gather(stack, trip).reshape_to(b(outer[2 + i]).dims()));
    }
    for (size_t i = own_; i < first_dy; ++i) arguments.push_back(outer[i]);
    const Values results = b.inline_graph(body_, arguments);

    Values ys;
    Values dys;
    Values xs;
    for (const size_t i : floats_) {
      dys.push_back(b(sums[dys.size()]).reshape_to(b(ys.emplace_back(results[1 + i])).dims()));
      xs.push_back(arguments[2 + i]);
    }
    for (size_t k = 0; k < scans_.size(); ++k) {
      const Expr y = b(ys.emplace_back(results[1 + scans_[k]]));
      dys.push_back(ops::gather(b(outer[first_dy + k]), trip).reshape_to(y.dims()));
    }
    // A capture of which each trip reads one row gets its rows at the end, not a whole tensor each
    // trip.
    Graph& graph = b.graph();
    const Values own_outputs = graph.outputs();
    for (const size_t i : wanted_) {
      const Node* reader = std::ranges::count(ys, outer[i]) == 0 ? row_reader(*outer[i]) : nullptr;
      by_rows_.push_back(reader != nullptr);
      xs.push_back(reader != nullptr ? reader->output() : outer[i]);
      if (reader != nullptr) graph.add_output(reader->input(1));
    }
    Values next = g_.differentiate(graph, ys, dys, xs);
    auto index = graph.outputs().begin() + std::ssize(own_outputs);
    for (size_t k = 0, i = floats_.size(); k < wanted_.size(); ++k, ++i) {
      if (by_rows_[k]) next.insert(next.end(), {*index++, next[i]});
      next[i] = by_rows_[k] ? sums[i] : b(sums[i]) + b(next[i]);
    }
    graph.set_outputs(own_outputs);
    return next;
  }

  const Backward& g_;
  const Graph& body_;
  size_t own_;
  size_t carried_;
  // These are positions among the carried values, the Loop's outputs and its inputs.
  std::vector<size_t> floats_;
  std::vector<size_t> scans_;
  std::vector<size_t> wanted_;
  std::vector<bool> by_rows_;
};

}  // namespace

void add_control_gradients(Gradients& gradients) {
  gradients["If"] = {branches};
  gradients["Loop"] = {[](const Backward& g) { LoopGradient(g).build(); }};
}

}  // namespace onward::training
