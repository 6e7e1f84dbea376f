// Choosing which layers to move up their ladders, so that the error falls at the least cost.
#pragma once

#include "quantization/sensitivity.h"

namespace onward::quantization {

/// No more than this share of the weights goes back to how it was. A model that needs more is not
/// worth quantizing.
constexpr double kMostSparedShare = 0.5;

class Sparing {
 public:
  /// `loss` is that of the whole model, with each layer in its first form.
  Sparing(const std::vector<Layer>& layers, const std::vector<Ladder>& ladders,
          std::vector<Sensitivity> sensitivities, double loss);

  /// Moves layers until the predicted loss has fallen to this share of what it was. Returns whether
  /// any could be moved.
  bool reduce(double share);

  size_t move_count() const { return moves_.size(); }
  /// Returns each layer's place on its ladder, after the first so many moves.
  std::vector<size_t> rungs_after(size_t moves) const;

 private:
  struct Rung {
    double loss;
    /// This adds the layer's shares of the float32 model's time and of its size.
    double cost;
    /// This is the share of the weights that is unchanged here.
    double spared;
  };

  /// Makes the move that gains most for its cost. Returns false if there is none.
  bool move();
  double total(double Rung::*member) const;

  std::vector<std::vector<Rung>> ladders_;
  std::vector<size_t> rungs_;
  /// Each is a layer, and the rung that it went to.
  std::vector<std::pair<size_t, size_t>> moves_;
};

}  // namespace onward::quantization
