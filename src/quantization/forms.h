// The forms that a layer can take, and which of them suit it.
#pragma once

#include "quantization/job.h"
#include "quantization/layers.h"

namespace onward::quantization {

enum class Form : uint8_t {
  /// The weights are int8, and the input is quantized with a scale from the calibration.
  kStatic,
  /// The weights are int8, and each run finds the scales for the input.
  kDynamic,
  /// The weights are stored in int8, and multiplied in float32.
  kByteWeights,
  /// The weights have a scale for each 32 of them.
  kBlocks4,
  kBlocks8,
  /// The layer computes in float16.
  kFloat16,
  /// The weights are stored in the job's 16-bit type, and multiplied in float32.
  kNarrowWeights,
  /// The layer stays as it is.
  kOriginal,
};

struct FormTraits {
  std::string_view name;
  /// These are shares of what the layer takes in float32. The times are those of a CPU with VNNI.
  double size;
  double time;
};
FormTraits traits_of(Form form);

/// A Ladder lists the forms that suit a layer, from the cheapest to the original.
struct Ladder {
  std::vector<Form> forms;
  /// Says whether the form that the job asks for is left out, since it would be the slower.
  bool avoids_slowdown = false;
};

/// Returns a ladder for each layer.
std::vector<Ladder> ladders_of(const std::vector<Layer>& layers, const Job& job);

}  // namespace onward::quantization
