// Rounding a model's weights to 4 bits, a few layers at a time.
#pragma once

#include "quantization/weight_codes.h"

namespace onward::quantization {

/// Gives `codes` the blocks of each product whose form is kBlocks4, by GPTQ on the calibration
/// examples.
///
/// All the Hessians together would outgrow the model. So the graph is cut into *stages*, and all
/// examples pass through one before any enters the next. The values between stages lie in files.
void round_in_stages(const Model& model, WeightCodes& codes, std::span<const Form> forms);

}  // namespace onward::quantization
