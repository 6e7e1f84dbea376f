// Operators that users bring. They run on the host, and are never folded, merged or dropped, since
// nothing says that they are free of effects.
#pragma once

#include "runtime/provider.h"

namespace onward {

struct UserOperator {
  std::string domain;
  std::string name;
  /// kUndefined, like a missing entry, stands for the type of the first input.
  std::vector<DType> output_types;
  /// Says whether each output has the first input's shape. If not, the nodes after it know nothing
  /// of it.
  bool keeps_shape;
  /// Gives each of the node's outputs. Many runs may call it at once.
  std::function<std::vector<Tensor>(const DynamicCall&)> compute;

  std::string full_name() const { return domain.empty() ? name : domain + "." + name; }
};

/// Returns `ops`, with the definitions of these added. Throws if a name is taken.
std::shared_ptr<const OpRegistry> with_user_operators(std::shared_ptr<const OpRegistry> ops,
                                                      const std::vector<UserOperator>& operators);

/// Claims these operators alone. It checks what they give against what they promised.
std::shared_ptr<const Provider> user_operator_provider(const std::vector<UserOperator>& operators);

}  // namespace onward
