// Measuring how much of the outputs' error comes from each layer.
#pragma once

#include "quantization/agreement.h"
#include "quantization/weight_codes.h"

namespace onward::quantization {

struct Sensitivity {
  /// For each form on its ladder, this is the `Agreement::loss` if only this layer is quantized. It
  /// is empty for a layer in a subgraph, whose values cannot be reached.
  std::vector<double> losses;
  /// This counts its multiplications, on the examples that were tried.
  double work = 0;
};

/// Runs each layer alone in each of its forms, on a few held-out examples where the whole
/// agrees least. The error of its first
/// form is then added to its result within the float32 model, to see what the outputs make of it.
/// So that model is compiled once, and not for each layer.
std::vector<Sensitivity> measure_layers(const Model& model, const Values& judged, Judge& judge,
                                        const Agreement& whole, WeightCodes& codes,
                                        const std::vector<Ladder>& ladders);

}  // namespace onward::quantization
