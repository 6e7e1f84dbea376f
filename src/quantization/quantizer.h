// Quantizing a model, and checking the result against the original.
#pragma once

#include "quantization/agreement.h"
#include "quantization/forms.h"

namespace onward::quantization {

struct LayerReport {
  /// Says why a layer is not in the form that the job asks for.
  enum class Reason : uint8_t { kNone, kSensitive, kSlower, kOutOfRange };

  std::string name;
  std::string op;
  int64_t weights;
  Form form;
  Reason reason;
  /// This is the outputs' error if it alone is in its cheapest form, where that was measured.
  std::optional<double> error = {};
};

struct Result {
  Model model;
  /// There is none if no value of the model tells how well it works.
  std::optional<Agreement> agreement;
  /// The agreement is that of the value with this name.
  std::string judged;
  /// Says whether a row of that value scores some classes or tokens.
  bool has_scores = false;
  /// After the layers come any other nodes that stay in float32 for their range.
  std::vector<LayerReport> layers;
};

/// If the tolerance cannot be met, the result is the nearest that was found.
///
/// A language model must have its macros unexpanded, and keeps them. Any other model is optimized
/// first, which also raises its opset.
Result quantize(Model model, const Job& job);

}  // namespace onward::quantization
