// One axis of a sliding window, cut into stretches of the output that meet the same taps.
#pragma once

#include "base/function_ref.h"
#include "ops/geometry.h"

namespace onward::cpu {

struct StretchedAxis {
  /// A Stretch is `count` positions of the output whose windows have the same taps in the input.
  struct Stretch {
    int64_t output;
    int64_t count;
    /// This is where the first position's first tap lies.
    int64_t input;
    int64_t first_tap;
    int64_t taps;
    /// This many taps lie in the input or its padding.
    int64_t padded_taps;
    /// Each position stands for this many neighbours, which read the same input by neighbouring
    /// taps.
    int64_t width = 1;
  };

  /// Describes a convolution or a pool, in stretches of at most `longest`.
  static StretchedAxis sliding(const ops::WindowAxis<int64_t>& axis, int64_t longest);
  /// Describes the transpose of that convolution, so the window's input is the output here.
  /// Positions that are a stride apart meet the same taps. With `widens`, a stretch takes in those
  /// beside it.
  static StretchedAxis spreading(const ops::WindowAxis<int64_t>& axis, int64_t longest,
                                 bool widens);

  int64_t input;
  int64_t output;
  int64_t kernel;
  /// These lead from one position of a stretch to the next.
  int64_t output_step;
  int64_t input_step;
  /// These lead from one tap to the next, in the kernel and in the input.
  int64_t tap_step;
  int64_t tap_input_step;
  std::vector<Stretch> stretches = {};
};

/// Calls `body` with each choice of one stretch for every axis, which is a box of the output.
void for_each_box(const std::vector<StretchedAxis>& axes,
                  FunctionRef<void(const std::vector<StretchedAxis::Stretch>&)> body);

}  // namespace onward::cpu
