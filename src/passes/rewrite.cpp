#include "passes/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "graph/inference.h"

namespace onward {
namespace {

/// Rules that undo each other would never stop. Stopping early leaves a correct graph.
constexpr size_t kRewritesPerNode = 200;

class Sweep {
 public:
  Sweep(Graph& graph, const Rules& rules, const RewriteOptions& options)
      : graph_(graph), rules_(rules), options_(options) {}

  bool run() {
    const size_t limit = kRewritesPerNode * (graph_.nodes().size() + 1);
    size_t count = 0;
    for (cursor_ = graph_.first(); cursor_ != nullptr;) {
      Node& node = *cursor_;
      infer(graph_, node);
      if (count < limit && try_rules(node)) {
        ++count;
      } else {
        cursor_ = graph_.next(node);
      }
    }
    graph_.erase_dead_nodes();
    return count > 0;
  }

 private:
  const std::vector<const Rule*>& rules_for(const OpDef& op) {
    const auto [it, added] = by_op_.try_emplace(&op);
    for (size_t i = 0; added && i < rules_.size(); ++i) {
      const Rule& rule = rules_[i];
      if (options_.allows(rule.name) &&
          (rule.ops.empty() || std::ranges::count(rule.ops, op.name))) {
        it->second.push_back(&rule);
      }
    }
    return it->second;
  }

  /// On a match, moves the cursor back to the first new node.
  bool try_rules(Node& node) {
    const Node* previous = graph_.previous(node);
    for (const Rule* rule : rules_for(node.op())) {
      Builder b(graph_, &node);
      const Values values =
          with_context([&] { return rule->apply(b, node).values; },
                       [&] { return text("{}, rule '{}'", node.describe(), rule->name); });
      if (values.empty()) continue;
      cursor_ = previous != nullptr ? graph_.next(*previous) : graph_.first();
      replace(node, values, *rule);
      return true;
    }
    return false;
  }

  void replace(Node& node, const Values& values, const Rule& rule) {
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      Value* old_value = node.output(i);
      if (!old_value->is_used()) continue;
      if (i >= values.size() || !values[i]->facts.type.matches(old_value->facts.type)) {
        fail(ErrorCode::kFail, "the rule '{}' changed the type of {}; please report this",
             rule.name, node.describe());
      }
      graph_.replace_uses(old_value, values[i]);
    }
    graph_.erase(node, [&](const Node& erased) {
      if (&erased == cursor_) cursor_ = graph_.next(erased);
    });
  }

  Graph& graph_;
  const Rules& rules_;
  const RewriteOptions& options_;
  std::unordered_map<const OpDef*, std::vector<const Rule*>> by_op_;
  Node* cursor_ = nullptr;
};

}  // namespace

bool rewrite(Graph& graph, const Rules& rules, const RewriteOptions& options) {
  return Sweep(graph, rules, options).run();
}

Replacement decompose(Builder& b, const Node& node) {
  Values parts = node.op().decompose(b, node);
  // Its shape function may not have seen it, if a rank is unknown.
  for (size_t i = 0; i < node.outputs().size() && !parts.empty(); ++i) {
    if (node.output(i)->is_used() && (i >= parts.size() || parts[i] == nullptr))
      fail(ErrorCode::kInvalidGraph, "it has no output {} with these attributes and inputs", i);
  }
  return parts;
}

}  // namespace onward
