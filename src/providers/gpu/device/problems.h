// The work that a vendor's library may take, and its answer.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <variant>

#include "base/memory/device.h"
#include "ops/convolution/channels_last.h"
#include "ops/geometry.h"

namespace onward::gpu {

class Queue;

/// Says to what type the operands of a float32 product may be rounded.
enum class Rounding : uint8_t { kNone, kTf32, kBFloat16 };

enum class Activation : uint8_t { kNone, kRelu, kTanhGelu };

/// An Epilogue finishes each element of a result: activation(sum + residual + bias). The bias has a
/// number for each column or channel, and the residual is laid out as the result is.
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;

  bool is_empty() const { return !has_bias && !has_residual && activation == Activation::kNone; }
};

/// These are the operands of the routine for a Product or a Convolution, in order.
enum ProductOperand : uint8_t { kLeft, kRight, kResult, kBias, kResidual };

/// A Product is [batch, m, k] times [batch, k, n]. Each matrix is dense and row-major, and no size
/// is 0. A product of int8 is in int32.
struct Product {
  struct Operand {
    bool is_transposed = false;
    int64_t batch_stride = 0;  ///< It is counted in elements.
  };

  DType dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Operand a = {};
  Operand b = {};
  Rounding rounding = Rounding::kNone;
  Epilogue epilogue = {};
};

/// A Convolution relates an image x, weights w and a result y, and computes one from the others.
/// The shapes are given channels first, whatever the layout.
struct Convolution {
  /// These compute y from x and w, x's gradient from y's and w, and w's from y's and x.
  enum class Pass : uint8_t { kForward, kImageGradient, kWeightGradient };

  Pass pass;
  DType dtype;
  Shape x;
  Shape w;
  Shape y;
  ops::Window window;
  int64_t groups;
  bool has_channels_last = false;
  Rounding rounding = Rounding::kNone;
  Epilogue epilogue = {};

  /// Returns the strides of x, w or y.
  Ints strides(const Shape& shape) const {
    if (!has_channels_last) return strides_of(shape);
    const int64_t rank = std::ssize(shape);
    return permute(strides_of(permute(shape, ops::to_channels_last(rank))),
                   ops::to_channels_first(rank));
  }
};

using Problem = std::variant<Product, Convolution>;

/// A Routine is a vendor's routine, prepared for one problem. Each address is a multiple of
/// Device::kAlignment, and an operand that the problem lacks is never read.
struct Routine {
  std::string_view library;
  size_t scratch_bytes;
  std::function<void(Queue&, std::span<const Address> operands, Address scratch)> run;
};

/// A Refusal says why a vendor's library does not take a problem, which a slower kernel of ours
/// then does.
struct Refusal {
  std::string reason;
  /// It is true unless the problem is of a kind that the library is known to lack.
  bool is_unexpected = false;
};

using Offer = std::variant<Routine, Refusal>;

}  // namespace onward::gpu
