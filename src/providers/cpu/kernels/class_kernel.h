// Kernels that are classes, since they build tables from a node's attributes.
#pragma once

#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

/// Makes a kernel from a class. Its constructor checks the node, and it has either a `prepare` or a
/// `run`, as in `Kernel`.
template <class Built, class... Args>
Kernel kernel_from(const Args&... arguments) {
  std::shared_ptr<const Built> built;
  try {
    built = std::make_shared<const Built>(arguments...);
  } catch (Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) error.set_code(ErrorCode::kInvalidGraph);
    throw;
  }
  if constexpr (requires { &Built::prepare; }) {
    // A launch may point to the object: a plan never outlives its kernels.
    return {.prepare = [built](Setup& setup) { return built->prepare(setup); }};
  } else {
    return {.run_dynamic = [built](const DynamicCall& call) { return built->run(call); }};
  }
}

/// This is the factory for such a class whose constructor takes the node alone.
template <class Built>
Kernel kernel_of(const Node& node) {
  return kernel_from<Built>(node);
}

}  // namespace onward::cpu
