// Putting a draft's layers into their forms, with standard operators or MatMulNBits.
#pragma once

#include "quantization/draft.h"
#include "quantization/weight_codes.h"

namespace onward::quantization {

/// `forms` has one for each layer. Layers that the draft lacks are passed over, and those in
/// kFloat16 only get their weights rounded; see Float16Plan.
void rewrite_layers(Draft& draft, WeightCodes& codes, std::span<const Form> forms);

}  // namespace onward::quantization
