// Tensor cores want 8 channels at least, and a network's first convolution has about 3. Folding the
// pixels of each stride into the channels, known as space-to-depth, gives an equal problem that
// suits them.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// The folded image includes its padding. Channels and taps that the original lacks are zeros, so
/// an infinite pixel can also make NaN of a result whose window ends just before it.
class FoldedConvolution {
 public:
  /// Returns whether a forward pass, or a weights' gradient, gains by it.
  static bool suits(const Convolution& original);

  FoldedConvolution(Setup& s, const Convolution& original);

  // These fill `x` or `w` from the original's array, and the original's from `w`.
  Command fold_image(const Gpu& gpu, const Array& from) const;
  Command fold_weights(const Gpu& gpu, const Array& from) const;
  Command unfold_weights(const Gpu& gpu, const Array& to) const;

  Convolution problem;
  Array x;
  Array w;

 private:
  Task start(Task task, const Shape& plain, const Shape& folded, bool is_padded) const;

  Convolution original_;
  /// Says how many pixels of each axis become one.
  Ints folds_;
};

}  // namespace onward::gpu
