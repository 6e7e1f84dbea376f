// Weights that a file stores twice. Exporters fold the Transpose of a weight into a constant of its
// own, so a weight that is tied to another, such as a language model's head, becomes a copy.
#pragma once

#include <map>

#include "training/weights.h"

namespace onward::training {

Tensor transposed_tensor(const Tensor& matrix);

struct Tie {
  /// This is the name of the weight that the copy stands for.
  std::string source;
  bool is_transposed;

  /// Makes the copy from that weight's tensor.
  Tensor copy_of(const Tensor& weight) const;
};

/// Each tie is listed under the name of its copy.
using Ties = std::map<std::string, Tie>;

/// Finds the weights that are copies of others. `initializers` has a constant for each weight.
Ties find_ties(const std::vector<Weight>& weights, const Values& initializers,
               bool is_from_pytorch);

}  // namespace onward::training
