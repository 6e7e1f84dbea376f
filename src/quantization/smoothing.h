// Moving the outliers of activations into the weights, as SmoothQuant (arXiv 2211.10438) does.
#pragma once

#include "quantization/calibration.h"

namespace onward::quantization {

/// Divides the channels of each site by the numbers for which the predicted noise of 8-bit inputs
/// and weights is least. The graph still computes in float32, and gives what it did.
void smooth(std::vector<Layer>& layers, std::vector<Site>& sites, const Job& job);

}  // namespace onward::quantization
