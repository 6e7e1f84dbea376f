// Fourier transforms, and the mel filter bank.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/numbers/convert.h"
#include "providers/cpu/compute/signal/fft.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Lines describes the signals that DFT or STFT transforms, as `outer * inner` lines. Strides count
/// numbers.
struct Lines {
  struct Layout {
    int64_t outer_stride;
    int64_t inner_stride;
    int64_t step;
    int64_t samples;
    bool is_complex;
  };

  int64_t outer;
  int64_t inner;
  int64_t length;
  Layout input;
  Layout output;
  bool is_inverse = false;

  int64_t offset(const Layout& layout, int64_t line) const {
    return line / inner * layout.outer_stride + line % inner * layout.inner_stride;
  }
};

/// Puts a line into one lane of the signals. The inverse transform is the forward one between two
/// conjugations.
template <class T, class Real>
void load(const Lines& lines, const T* x, const T* window, Real* real, Real* imaginary,
          int64_t lanes) {
  // A real result comes from the first half of a spectrum, and the other half mirrors that.
  const int64_t given = lines.output.is_complex ? lines.length : lines.length / 2 + 1;
  const int64_t count = std::min(given, lines.input.samples);
  const Real sign = lines.is_inverse ? -1 : 1;
  for (int64_t i = 0; i < count; ++i, x += lines.input.step) {
    const Real weight = window != nullptr ? window[i] : 1;
    real[i * lanes] = x[0] * weight;
    imaginary[i * lanes] = lines.input.is_complex ? x[1] * weight * sign : 0;
  }
  for (int64_t i = count; i < given; ++i) real[i * lanes] = imaginary[i * lanes] = 0;
  for (int64_t i = given; i < lines.length; ++i) {
    real[i * lanes] = real[(lines.length - i) * lanes];
    imaginary[i * lanes] = -imaginary[(lines.length - i) * lanes];
  }
}

template <class T, class Real>
void store(const Lines& lines, const Real* real, const Real* imaginary, int64_t lanes, T* y) {
  const Real factor = lines.is_inverse ? 1 / static_cast<Real>(lines.length) : 1;
  const Real sign = lines.is_inverse ? -1 : 1;
  for (int64_t i = 0; i < lines.output.samples; ++i, y += lines.output.step) {
    y[0] = static_cast<T>(real[i * lanes] * factor);
    if (lines.output.is_complex) y[1] = static_cast<T>(imaginary[i * lanes] * factor * sign);
  }
}

/// A real signal's first bin is real, so when it is negative its phase may be called pi or -pi.
/// PyTorch says pi, but the atan2 that it exports says so only if the imaginary part is above zero,
/// which onnxruntime's rounding makes it at lengths other than powers of two. Vocoders such as
/// Kokoro's sound wrong without that, so the same bins get the least normal number here.
template <class T>
void choose_first_phase(const Lines& lines, T* y) {
  const bool applies = !lines.input.is_complex && !lines.is_inverse &&
                       !std::has_single_bit(static_cast<uint64_t>(lines.length));
  if (applies && y[0] < 0) y[1] = std::numeric_limits<T>::min();
}

template <class T, class Real>
Launch transform_of(const Lines& lines, bool has_window) {
  constexpr int64_t kCachedSamples = 1024;
  const int64_t count = lines.outer * lines.inner;
  const int64_t lanes = std::min(count, std::clamp<int64_t>(kCachedSamples / lines.length, 4, 32));
  const auto fft = std::make_shared<Fft<Real>>(lines.length, lanes);
  return [=](const Call& call) {
    const T* window = has_window ? call.in<T>(2) : nullptr;
    const auto cycles = static_cast<double>(32 * lanes * lines.length);
    call.team().for_ranges(ceil_div(count, lanes), cycles, [&](int64_t block, int64_t end) {
      auto signals = fft->allocate();
      auto spare = fft->allocate();
      for (int64_t first = block * lanes; first < end * lanes; first += lanes) {
        const int64_t used = std::min(lanes, count - first);
        for (int64_t k = 0; k < used; ++k) {
          load(lines, call.in<T>(0) + lines.offset(lines.input, first + k), window,
               &signals.real[k], &signals.imaginary[k], lanes);
        }
        fft->run(signals, spare);
        for (int64_t k = 0; k < used; ++k) {
          T* y = call.out<T>() + lines.offset(lines.output, first + k);
          store(lines, &signals.real[k], &signals.imaginary[k], lanes, y);
          choose_first_phase(lines, y);
        }
      }
    });
  };
}

/// A complex signal is transformed in its own precision, and a real one in float64. ONNX's cases
/// expect just that: their values come from numpy in those precisions, with a tolerance below
/// float32's noise.
Launch transform(DType dtype, const Lines& lines, bool has_window) {
  return visit_float(dtype, [&]<class T>() {
    return lines.input.is_complex ? transform_of<T, T>(lines, has_window)
                                  : transform_of<T, double>(lines, has_window);
  });
}

Launch dft(Setup& s) {
  const Shape input = s.shape();
  const Shape output = s.out_shape();
  const int64_t axis = resolve_axis(s.has(2) ? s.ints(2)[0] : -2, s.rank());
  const auto layout = [&](const Shape& shape) {
    return Lines::Layout{product(shape, axis), shape.back(), product(shape, axis + 1), shape[axis],
                         shape.back() == 2};
  };
  const bool is_inverse = s.node.flag("inverse");
  const int64_t length = s.has(1) ? s.ints(1)[0] : (is_inverse ? output : input)[axis];
  return transform(s.dtype(),
                   {product(input, 0, axis), product(input, axis + 1, s.rank() - 1), length,
                    layout(input), layout(output), is_inverse},
                   false);
}

Launch stft(Setup& s) {
  const Shape input = s.shape();
  const Shape output = s.out_shape();
  const int64_t parts = product(input, 2);
  const int64_t length = s.has(3) ? s.ints(3)[0] : s.has(2) ? s.size(2) : input[1];
  const int64_t hop = std::min(s.ints(1)[0], input[1]);
  return transform(s.dtype(),
                   {output[0],
                    output[1],
                    length,
                    {input[1] * parts, hop * parts, parts, length, parts == 2},
                    {product(output, 1), product(output, 2), 2, output[2], true}},
                   s.has(2));
}

/// Returns the spectrum's bins at which the triangles begin, peak and end, evenly spaced in mels.
Ints mel_corners(const Setup& s) {
  const int64_t count = s.out_shape()[1] + 2;
  const auto length = static_cast<double>(s.ints(1)[0]);
  const auto rate = static_cast<double>(s.ints(2)[0]);
  const auto bin_of = [&](double hertz) { return std::floor((length + 1) * hertz / rate); };
  const double low = s.contents(3).to_double();
  const double high = s.contents(4).to_double();
  require(low >= 0 && low <= high && bin_of(high) <= static_cast<double>(s.out_shape()[0]),
          "expected rising edges from 0 to half the sample rate, {}, got {} and {}", rate / 2, low,
          high);
  constexpr double kKneeHertz = 700;
  const double first = std::log1p(low / kKneeHertz);
  const double step = (std::log1p(high / kKneeHertz) - first) / static_cast<double>(count);
  Ints corners(count);
  for (int64_t i = 0; i < count; ++i) {
    const double hertz =
        i == 0 ? low : kKneeHertz * std::expm1(first + static_cast<double>(i) * step);
    corners[i] = std::min(static_cast<int64_t>(bin_of(hertz)), s.out_shape()[0] - 1);
  }
  return corners;
}

Launch mel_weight_matrix(Setup& s) {
  return
      [corners = mel_corners(s), shape = s.out_shape(), dtype = s.out_dtype()](const Call& call) {
        std::vector<double> matrix(product(shape));
        for (int64_t band = 0; band < shape[1]; ++band) {
          const int64_t peak = corners[band + 1];
          for (int64_t bin = corners[band]; bin < corners[band + 2]; ++bin) {
            const int64_t foot = corners[bin < peak ? band : band + 2];
            matrix[bin * shape[1] + band] =
                static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
          }
          matrix[peak * shape[1] + band] = 1;
        }
        convert(DType::kFloat64, matrix.data(), dtype, call.out(), std::ssize(matrix));
      };
}

}  // namespace

void add_signal(KernelTable& table) {
  table.add("DFT", native_floats, dft);
  table.add("STFT", native_floats, stft);
  table.add("MelWeightMatrix", any_type, mel_weight_matrix);
}

}  // namespace onward::cpu
