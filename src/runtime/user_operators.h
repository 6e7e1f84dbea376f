// Operators that users bring. They run on the host, and are never folded, merged or dropped, since
// nothing says that they are free of effects.
#pragma once

#include <map>

#include "base/system/log.h"
#include "runtime/provider.h"

namespace onward {

/// This is what an operator may know of its session.
struct UserContext {
  Logger logger;
  std::map<std::string, std::string> config_entries;
};

struct UserOperator {
  /// Gives each of the node's outputs. Many runs may call it at once.
  using Compute = std::function<std::vector<Tensor>(const DynamicCall&)>;

  std::string domain;
  std::string name;
  /// kUndefined, like a missing entry, stands for the type of the first input.
  std::vector<DType> output_types = {};
  /// Says whether each output has the first input's shape. If not, the nodes after it know nothing
  /// of it.
  bool keeps_shape = false;
  Compute compute = {};
  /// If this is set, it checks a node and sets its outputs' types, in place of `output_types`.
  std::function<void(Inference&)> infer_types = {};
  /// Gives each of its nodes the attribute kDeclaredTypes.
  bool reads_declared_types = false;
  /// If this is set, it makes a `compute` for each node, when the session is made.
  std::function<Compute(const Node&, const UserContext&)> prepare = {};

  std::string full_name() const { return domain.empty() ? name : domain + "." + name; }
};

/// Returns `ops`, with the definitions of these added. Throws if a name is taken. The `since` of
/// each is the opset that a model imports for its domain, if that is given.
std::shared_ptr<const OpRegistry> with_user_operators(
    std::shared_ptr<const OpRegistry> ops, const std::vector<UserOperator>& operators,
    const std::map<std::string, int64_t>& opsets = {});

/// Claims these operators alone. It checks what they give against what they promised.
std::shared_ptr<const Provider> user_operator_provider(const std::vector<UserOperator>& operators,
                                                       UserContext context);

}  // namespace onward
