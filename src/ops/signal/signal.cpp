// Fourier transforms, their windows, and the mel filter bank.

#include <numbers>

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Reads an input that holds one integer, which must be at least `least`.
Dim number_in(const Inference& c, size_t i, int64_t least, std::string_view role) {
  require(c.size(i).value_or(1) == 1, "expected {} to be one number, got shape {}", role,
          c.shape(i));
  const auto given = c.elements(i);
  Dim number = given ? (*given)[0] : Dim::unknown();
  require(!number.is_constant() || number.value() >= least, "expected {} to be at least {}, got {}",
          role, least, number);
  return number;
}

void require_real_or_complex(const Dims& shape) {
  require(shape.size() >= 2 && (!differ(shape.back(), 1) || !differ(shape.back(), 2)),
          "expected a signal whose last axis is 1 (real) or 2 (complex), got shape {}", shape);
}

void dft_shapes(Inference& c) {
  Dims shape = c.shape(0);
  require_real_or_complex(shape);
  const bool is_onesided = c.node.flag("onesided");
  const bool gives_real = is_onesided && c.node.flag("inverse");
  require(!is_onesided || gives_real || !differ(shape.back(), 1),
          "expected a real signal for a one-sided transform, got shape {}", shape);
  const Dim given_axis = c.has(2) ? number_in(c, 2, -c.rank(0), "the axis") : Dim(-2);
  if (given_axis.is_constant()) {
    const int64_t axis = resolve_axis(given_axis.value(), c.rank(0));
    require(axis != c.rank(0) - 1, "expected an axis before the last, got {}", given_axis);
    const Dim natural = gives_real ? (shape[axis] - 1) * 2 : shape[axis];
    const Dim length = c.has(1) ? number_in(c, 1, 1, "the length") : natural;
    require(!length.is_constant() || length.value() > 0,
            "a signal of shape {} is too short to transform", shape);
    shape[axis] = is_onesided && !gives_real ? length / 2 + 1 : length;
  } else {
    shape = unknown_dims(c.rank(0));
  }
  shape.back() = gives_real ? 1 : 2;
  c.set_shape(std::move(shape));
}

void stft_shapes(Inference& c) {
  // PyTorch exports a real signal without the last axis.
  Dims signal = c.shape(0);
  if (signal.size() == 2) signal.emplace_back(1);
  require(signal.size() == 3, "expected the signal to have rank 2 or 3, got shape {}", signal);
  require_real_or_complex(signal);
  const bool is_onesided = c.node.flag("onesided");
  require(!is_onesided || !differ(signal[2], 1),
          "expected a real signal for a one-sided transform, got shape {}", signal);
  if (c.has(2)) c.require_rank(2, 1, "the window");
  Dim length = c.has(2) ? c.shape(2)[0] : signal[1];
  if (c.has(3)) {
    const Dim given = number_in(c, 3, 1, "the frame length");
    length = c.has(2) ? unify(length, given, "the window's length and the frame length") : given;
  }
  require(length != 0 && !(length - signal[1] - 1).is_nonnegative(),
          "a frame of length {} does not fit in a signal of length {}", length, signal[1]);
  const Dim frames = (signal[1] - length) / number_in(c, 1, 1, "the frame step") + 1;
  c.set_shape({signal[0], frames, is_onesided ? length / 2 + 1 : length, 2});
}

void mel_weight_matrix_shapes(Inference& c) {
  number_in(c, 2, 1, "the sample rate");
  for (const size_t i : {3, 4}) {
    require(c.size(i).value_or(1) == 1, "expected each edge to be one number, got shape {}",
            c.shape(i));
  }
  c.set_shape({number_in(c, 1, 1, "the length") / 2 + 1, number_in(c, 0, 0, "the number of bins")});
}

DType output_type(const Node& node) {
  const DType dtype = node.dtype("output_datatype");
  require(is_float(dtype) || is_integer(dtype), "expected a numeric 'output_datatype', got {}",
          dtype);
  return dtype;
}

/// Returns a0 - a1 cos(x) + a2 cos(2x), over one turn of x.
Values cosine_window(Builder& b, const Node& node, double a0, double a1, double a2 = 0) {
  const Expr size = b(node.input(0)).cast(DType::kInt64).reshape({1});
  const Expr period = (node.flag("periodic") ? size : size - 1).with("Max", b.ints({1}));
  // Expand refuses a negative size, for which Range would give nothing.
  const Expr x = positions(size).with("Expand", size).cast(DType::kFloat64) *
                 (2 * std::numbers::pi) / period.cast(DType::kFloat64);
  const Expr window = a0 - a1 * x.then("Cos");
  return {(a2 != 0 ? window + a2 * (x * 2).then("Cos") : window).cast(output_type(node))};
}

Values blackman_window(Builder& b, const Node& node) {
  return cosine_window(b, node, 0.42, 0.5, 0.08);
}

Values hamming_window(Builder& b, const Node& node) {
  return cosine_window(b, node, node.real("alpha"), node.real("beta"));
}

Values hann_window(Builder& b, const Node& node) { return cosine_window(b, node, 0.5, 0.5); }

}  // namespace

void define_signal(OpRegistry& ops) {
  ops.add({.name = "DFT",
           .since = 20,
           .signature = "T:float, #index?, #int64? -> T",
           .attributes = {{"inverse", 0}, {"onesided", 0}},
           .shapes = dft_shapes});
  ops.add({.name = "STFT",
           .since = 17,
           .signature = "T:float, #index, T?, #index? -> T",
           .attributes = {{"onesided", 1}},
           .shapes = stft_shapes});
  ops.add({.name = "MelWeightMatrix",
           .since = 17,
           .signature = "#index, #index, #index, #float, #float -> *",
           .attributes = {{"output_datatype", 1}},
           .types = [](Inference& c) { c.out().type.dtype = output_type(c.node); },
           .shapes = mel_weight_matrix_shapes});
  Attributes window = {{"output_datatype", 1}, {"periodic", 1}};
  add_macro(ops, "BlackmanWindow", "index -> *", window, blackman_window);
  add_macro(ops, "HannWindow", "index -> *", window, hann_window);
  window.insert(window.end(), {{"alpha", 0.54}, {"beta", 0.46}});
  add_macro(ops, "HammingWindow", "index -> *", window, hamming_window);
}

}  // namespace onward::ops
