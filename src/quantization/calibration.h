// Choosing how the inputs of products are coded in 8 bits, from what they hold on the examples.
#pragma once

#include "quantization/histograms.h"
#include "quantization/job.h"
#include "quantization/layers.h"

namespace onward::quantization {

/// A Site is a value that some products read, and that they quantize together.
struct Site {
  /// These are the products' places in the list of layers.
  std::vector<size_t> readers;
  Histograms histograms = {};
  /// Each channel has been divided by its number here since it was counted.
  std::vector<float> divisors = {};
  /// This is the sum of the squared weights that meet each channel, before any smoothing.
  std::vector<double> importance = {};
};

/// Runs the calibration examples, and counts the inputs of the products that `select` picks.
std::vector<Site> observe_sites(const Model& model, const std::vector<Layer>& layers,
                                FunctionRef<bool(size_t)> select, const Job& job);

/// A code `q` of uint8 stands for `(q - zero) * scale`.
struct InputCoding {
  float scale;
  uint8_t zero;
  /// This is the variance that rounding and clipping add to the products' results, in all.
  double noise;
};

/// Returns the coding with the least noise, for channels that are divided by these numbers.
InputCoding best_coding(const Site& site, std::span<const float> divisors);

/// Returns the sum of the mean squares of the products' results, were their inputs independent.
double signal_power(const Site& site);

}  // namespace onward::quantization
