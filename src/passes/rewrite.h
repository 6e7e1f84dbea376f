// Small named rules, applied to a graph until none matches.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "graph/builder.h"

namespace onward {

/// A Replacement holds the values that take the place of a node's outputs. It is empty if a rule
/// does not match.
struct Replacement {
  Replacement() = default;
  Replacement(Value* value) {
    if (value != nullptr) values.push_back(value);
  }
  Replacement(Expr value) : values{value} {}
  Replacement(Values values) : values(std::move(values)) {}

  Values values;
};

/// A rule builds new nodes and never edits old ones. What it replaces must keep its type, its shape
/// and, up to rounding, its contents.
struct Rule {
  std::string_view name;
  /// The rule looks at these operators, or at all if the list is empty.
  std::vector<std::string_view> ops;
  /// The builder adds nodes just before the one in question.
  std::function<Replacement(Builder&, const Node&)> apply;
};
using Rules = std::vector<Rule>;

/// Computes the outputs of a node whose inputs are all constants. Throws if it cannot.
using Evaluator = std::function<std::vector<Tensor>(const Node&)>;

struct RewriteOptions {
  Evaluator evaluate;
  /// These rules and passes are left out, which helps to find the one that is at fault.
  std::set<std::string, std::less<>> disabled = {};
  /// Unless it is null, this is told of the stored bytes of weights as those are packed.
  std::function<void(size_t)> report_packed = nullptr;

  bool allows(std::string_view name) const { return !disabled.contains(name); }
};

/// Goes through the graph once, leaving its subgraphs alone. New nodes are visited too, and facts
/// are brought up to date. Returns whether any rule matched.
bool rewrite(Graph& graph, const Rules& rules, const RewriteOptions& options);

/// Replaces a composite by its decomposition.
Replacement decompose(Builder& b, const Node& node);

}  // namespace onward
