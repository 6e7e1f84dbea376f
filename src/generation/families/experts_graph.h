// The layer of a mixture of experts, from each of the forms in which files hold their weights.
#pragma once

#include "generation/families/architecture.h"

namespace onward::generation {

/// `layer` is the prefix of the layer's modules.
Expr mix_experts(Parts& parts, const Architecture& a, const std::string& layer, Expr x);

}  // namespace onward::generation
