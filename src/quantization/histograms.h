// What a tensor's channels have held, over any number of examples.
#pragma once

#include <array>

#include "base/memory/tensor.h"
#include "base/system/thread_pool.h"

namespace onward::quantization {

/// A Histogram has equal bins from -reach to reach. A number beyond those doubles the reach, which
/// joins the bins in pairs, so no number needs to be kept.
struct Histogram {
  static constexpr int kBins = 64;
  /// As many other examples are expected to have a number this many times beyond the ends. That
  /// takes a third off the error of ResNet-18's worst picture, and 1.7 would add to that of most.
  static constexpr double kHeadroom = 1.3;

  /// These include 0.
  float lowest = 0;
  float highest = 0;
  float reach = 0x1p-40F;
  double sum = 0;
  double squares = 0;
  int64_t nonzero = 0;
  int64_t count = 0;
  std::array<int64_t, kBins> bins = {};

  float peak() const { return std::max(-lowest, highest); }
  double mean() const { return per_number(sum); }
  double mean_square() const { return per_number(squares); }
  double per_number(double total) const {
    return total / static_cast<double>(std::max<int64_t>(count, 1));
  }
  /// Returns the mean squared error of clipping the numbers to a range that includes 0.
  double clipping_error(double low, double high) const;
};

/// There is one for each channel.
using Histograms = std::vector<Histogram>;

/// Counts a tensor of float32 whose channels lie along its last axis. Returns false if a number is
/// not finite, and the histograms are then of no use.
bool add_to(Histograms& histograms, const Tensor& tensor, Team& team);

}  // namespace onward::quantization
