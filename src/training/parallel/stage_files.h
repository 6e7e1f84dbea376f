#pragma once

#include "training/step_parts.h"

namespace onward::training {

/// Writes each stage for inference. Its inputs are the model's, and the outputs of the one before.
void save_stages(const Recipe& recipe, const std::vector<Strings>& cuts, const Tensors& weights,
                 const std::filesystem::path& folder);

}  // namespace onward::training
