// Reverse-mode differentiation of a graph.
#pragma once

#include "training/gradients/backward.h"

namespace onward::training {

/// Returns the rules of Onward's operators, and then users' own. Each entry of `users` names an
/// operator, and a user's operator that takes its outputs' gradients and its inputs to its inputs'
/// gradients.
Gradients gradient_rules(const std::map<std::string, std::string>& users = {});

/// Adds, at the end of the graph, the gradient of the sum of `ys[i] * dys[i]` with respect to each
/// of `xs`. It is null where that does not depend on the value.
///
/// Composites on the way may be expanded, and dead nodes erased. So afterwards only the graph's
/// inputs and outputs, and the results, are to be used. Throws, naming every node that has no
/// gradient.
Values differentiate(Graph& graph, const Values& ys, const Values& dys, const Values& xs,
                     const Gradients& gradients);

}  // namespace onward::training
