// Resize, one axis at a time. Where each output position reads is worked out when it is prepared.

#include <algorithm>
#include <limits>
#include <numeric>

#include "providers/cpu/kernels/images.h"

namespace onward::cpu {
namespace {

using ops::Alignment;
using ops::Interpolation;

/// Up to here float32 can tell the positions within a pixel apart.
constexpr int64_t kMaxFloatPosition = int64_t{1} << 21;

struct Axis {
  int64_t index;
  int64_t input;
  int64_t output;
  ops::Ratio scale;
  double roi_begin = 0;
  double roi_end = 1;
  /// A float32 scale stands for a number that it only comes near, such as 0.6, and rounding the
  /// quotient to float32 as well is what lands 3 / 0.6F on 5.
  bool in_float32 = false;

  bool changes() const {
    return input != output || scale.value() != 1 || roi_begin != 0 || roi_end != 1;
  }
};

/// The axes that change. Those that shrink come first, and the innermost, whose pass is the slowest
/// for each element, is taken when the tensor is smallest.
std::vector<Axis> changing_axes(const Setup& s, const ops::ResizeModes& modes) {
  const Ints axes = ops::resize_axes(s.node, s.rank());
  const Ints inputs = permute(s.shape(), axes);
  const Ints outputs = permute(s.out_shape(), axes);
  const auto numbers = [&](size_t i) {
    return s.has(i) ? s.contents(i).to_doubles() : std::vector<double>();
  };
  const auto roi = modes.alignment == Alignment::kCrop ? numbers(1) : std::vector<double>();
  const auto scales = numbers(2);
  const auto common = scales.empty() ? ops::common_scale(s.node, inputs, s.ints(3)) : std::nullopt;
  std::vector<Axis> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const ops::Ratio own = {static_cast<double>(outputs[i]), static_cast<double>(inputs[i])};
    Axis axis = {axes[i], inputs[i], outputs[i],
                 scales.empty() ? common.value_or(own) : ops::Ratio{scales[i], 1}};
    if (!roi.empty()) axis.roi_begin = roi[i], axis.roi_end = roi[axes.size() + i];
    const bool is_precise =
        s.dtype() == DType::kFloat64 && modes.interpolation != Interpolation::kNearest;
    axis.in_float32 = (!scales.empty() || !roi.empty()) && !is_precise &&
                      std::max(axis.input, axis.output) < kMaxFloatPosition;
    if (axis.changes()) result.push_back(axis);
  }
  std::ranges::sort(result, {}, [](const Axis& axis) {
    return axis.output < axis.input ? axis.index : 2 * kMaxRank - axis.index;
  });
  return result;
}

template <class F>
F source_position(const Axis& axis, Alignment alignment, int64_t position) {
  const auto x = static_cast<F>(position);
  const auto last_in = static_cast<F>(axis.input - 1);
  const auto last_out = static_cast<F>(axis.output - 1);
  const auto unscale = [&](F y) {
    return y * static_cast<F>(axis.scale.denominator) / static_cast<F>(axis.scale.numerator);
  };
  constexpr F kHalf = 0.5;
  switch (alignment) {
    case Alignment::kHalfPixel:
      return unscale(x + kHalf) - kHalf;
    case Alignment::kSymmetric:
      return (static_cast<F>(axis.input) - unscale(static_cast<F>(axis.output))) / 2 +
             unscale(x + kHalf) - kHalf;
    case Alignment::kPytorch:
      return axis.output > 1 ? unscale(x + kHalf) - kHalf : 0;
    case Alignment::kCorners:
      return axis.output > 1 ? x * last_in / last_out : 0;
    case Alignment::kAsymmetric:
      return unscale(x);
    case Alignment::kHalfPixelForNearest:
      return unscale(x + kHalf);
    case Alignment::kCrop:
      break;
  }
  const auto begin = static_cast<F>(axis.roi_begin);
  const F span = static_cast<F>(axis.roi_end) - begin;
  return begin * last_in + (axis.output > 1 ? x * span * last_in / last_out : span * last_in / 2);
}

double nearest_pixel(double x, ops::Rounding rounding, const Axis& axis) {
  using enum ops::Rounding;
  // As in onnxruntime, a tie that float32 just missed is still a tie.
  const double half = axis.in_float32 ? 0.5 + 1e-6 : 0.5;
  if (rounding == kHalfDown) return std::ceil(x - half);
  if (rounding == kHalfUp) return std::floor(x + half);
  return rounding == kFloor ? std::floor(x) : std::ceil(x);
}

/// From [outer, input, inner] to [outer, output, inner].
struct Pass {
  int64_t outer;
  int64_t input;
  int64_t output;
  int64_t inner;
  int64_t taps = 1;
  /// `taps` for each output position. There are no weights in nearest mode.
  Ints sources;
  std::vector<double> weights;

  int64_t output_size() const { return element_count(Shape{outer, output, inner}); }

  /// Calls `body(line, begin, end)` for stretches of the output positions of each outer line.
  void for_stretches(Team& team, FunctionRef<void(int64_t, int64_t, int64_t)> body) const {
    const double cycles = static_cast<double>(taps * (inner + 3)) / 4;
    team.for_ranges(outer * output, cycles, [&](int64_t at, int64_t end) {
      for (int64_t line = at / output; line * output < end; ++line) {
        body(line, std::max<int64_t>(at - line * output, 0), std::min(end - line * output, output));
      }
    });
  }
};

/// The pixels around a position and their weights.
class Filter {
 public:
  Filter(const Node& node, Interpolation interpolation, const Axis& axis)
      : is_cubic_(interpolation == Interpolation::kCubic),
        excludes_outside_(node.flag("exclude_outside")),
        slope_(node.real("cubic_coeff_a")),
        narrowing_(node.flag("antialias") ? std::min(axis.scale.value(), 1.0) : 1),
        reach_(static_cast<int64_t>(std::ceil((is_cubic_ ? 2 : 1) / narrowing_))) {}

  int64_t taps() const { return 2 * reach_; }

  void append(double x, Pass& pass) const {
    const int64_t first = static_cast<int64_t>(std::floor(x)) - reach_ + 1;
    for (int64_t i = first; i < first + taps(); ++i) {
      const int64_t source = std::clamp<int64_t>(i, 0, pass.input - 1);
      const double distance = (static_cast<double>(i) - x) * narrowing_;
      const double weight =
          is_cubic_ ? cubic_weight(distance, slope_) : std::max(1 - std::abs(distance), 0.0);
      pass.sources.push_back(source);
      pass.weights.push_back(excludes_outside_ && source != i ? 0 : weight);
    }
    const std::span weights = std::span(pass.weights).last(taps());
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total != 0 ? total : 1;
  }

 private:
  bool is_cubic_;
  bool excludes_outside_;
  double slope_;
  double narrowing_;
  int64_t reach_;
};

struct Resizing {
  explicit Resizing(const Setup& s) {
    const ops::ResizeModes modes(s.node);
    const Shape result = s.out_shape();
    Shape shape = s.shape();
    for (const Axis& axis : changing_axes(s, modes)) {
      Pass& pass = passes.emplace_back(Pass{product(shape, 0, axis.index), axis.input, axis.output,
                                            product(shape, axis.index + 1)});
      Pass blank = {product(result, 0, axis.index), 0, axis.output,
                    product(result, axis.index + 1)};
      tabulate(s.node, modes, axis, pass, blank.sources);
      if (!blank.sources.empty()) blanks.push_back(std::move(blank));
      shape[axis.index] = axis.output;
    }
  }

  static void tabulate(const Node& node, const ops::ResizeModes& modes, const Axis& axis,
                       Pass& pass, Ints& outside) {
    const bool is_nearest = modes.interpolation == Interpolation::kNearest;
    const Filter filter(node, modes.interpolation, axis);
    if (!is_nearest) pass.taps = filter.taps();
    pass.sources.reserve(element_count(Shape{axis.output, pass.taps}));
    const auto last = static_cast<double>(axis.input - 1);
    for (int64_t i = 0; i < axis.output; ++i) {
      const double x = axis.in_float32 ? source_position<float>(axis, modes.alignment, i)
                                       : source_position<double>(axis, modes.alignment, i);
      if (modes.alignment == Alignment::kCrop && !(x >= 0 && x <= last)) outside.push_back(i);
      if (is_nearest) {
        pass.sources.push_back(
            static_cast<int64_t>(confine(nearest_pixel(x, modes.rounding, axis), 0, last)));
      } else {
        filter.append(confine(x, -1, 2 * last + 2), pass);
      }
    }
  }

  /// Room for the results of the passes before the last, in two buffers that take turns.
  std::array<size_t, 2> reserve(Setup& s, size_t element_bytes) const {
    std::array<size_t, 2> sizes = {};
    for (size_t i = 0; i + 1 < passes.size(); ++i) {
      sizes[i % 2] = std::max<size_t>(sizes[i % 2], passes[i].output_size());
    }
    return {s.reserve(sizes[0] * element_bytes), s.reserve(sizes[1] * element_bytes)};
  }

  template <class T, class Apply>
  void run(const std::array<T*, 2>& buffers, const T* x, T* y, const Apply& apply) const {
    for (size_t i = 0; i < passes.size(); ++i) {
      T* target = i + 1 == passes.size() ? y : buffers[i % 2];
      apply(i, x, target);
      x = target;
    }
  }

  template <class T>
  void fill_blanks(T* y, const T& value) const {
    for (const Pass& blank : blanks) {
      for (int64_t line = 0; line < blank.outer; ++line) {
        for (const int64_t i : blank.sources) {
          std::fill_n(y + (line * blank.output + i) * blank.inner, blank.inner, value);
        }
      }
    }
  }

  std::vector<Pass> passes;
  /// Their `sources` are the positions in the result that a crop takes from outside the image.
  std::vector<Pass> blanks;
};

template <class T>
void pick(Team& team, const Pass& pass, const T* x, T* y) {
  pass.for_stretches(team, [&](int64_t line, int64_t begin, int64_t end) {
    const int64_t inner = pass.inner;
    const int64_t* sources = pass.sources.data();
    const T* from = x + line * pass.input * inner;
    T* to = y + line * pass.output * inner;
    if (inner == 1) {
      for (int64_t i = begin; i < end; ++i) to[i] = from[sources[i]];
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(from + sources[i] * inner, inner, to + i * inner);
    }
  });
}

/// `kTaps` is 0 where the number is not known at compile time.
template <class T, int64_t kTaps>
void blend(Team& team, const Pass& pass, const T* weights, const T* x, T* y) {
  pass.for_stretches(team, [&](int64_t line, int64_t begin, int64_t end) {
    const int64_t taps = kTaps > 0 ? kTaps : pass.taps;
    const int64_t inner = pass.inner;
    const T* from = x + line * pass.input * inner;
    const int64_t* at = pass.sources.data() + begin * taps;
    const T* w = weights + begin * taps;
    T* __restrict to = y + (line * pass.output + begin) * inner;
    if (inner == 1) {
      for (int64_t i = begin; i < end; ++i, at += taps, w += taps) {
        T sum = w[0] * from[at[0]];
        for (int64_t k = 1; k < taps; ++k) sum += w[k] * from[at[k]];
        *to++ = sum;
      }
      return;
    }
    for (int64_t i = begin; i < end; ++i, at += taps, w += taps, to += inner) {
      for (int64_t k = 0; k < taps; k += 2) {  // There is always an even number.
        const T* a = from + at[k] * inner;
        const T* b = from + at[k + 1] * inner;
        const T wa = w[k];
        const T wb = w[k + 1];
        if (k == 0) {
          for (int64_t j = 0; j < inner; ++j) to[j] = wa * a[j] + wb * b[j];
        } else {
          for (int64_t j = 0; j < inner; ++j) to[j] = to[j] + wa * a[j] + wb * b[j];
        }
      }
    }
  });
}

template <class T>
Launch nearest(Setup& s, const std::shared_ptr<const Resizing>& resizing) {
  const Tensor blank = Tensor::scalar(s.node.real("extrapolation_value"))
                           .cast(resizing->blanks.empty() ? DType::kFloat32 : s.dtype());
  // Strings cannot live in raw scratch memory.
  constexpr bool kIsString = std::is_same_v<T, std::string>;
  const auto scratch = resizing->reserve(s, kIsString ? 0 : sizeof(T));
  return [=](const Call& call) {
    std::array<std::vector<T>, 2> strings;
    std::array<T*, 2> buffers = {call.scratch<T>(scratch[0]), call.scratch<T>(scratch[1])};
    for (size_t i = 0; kIsString && i + 1 < resizing->passes.size(); ++i) {
      std::vector<T>& own = strings[i % 2];
      own.resize(std::max<size_t>(own.size(), resizing->passes[i].output_size()));
      buffers[i % 2] = own.data();
    }
    resizing->run(buffers, call.in<T>(0), call.out<T>(), [&](size_t i, const T* x, T* y) {
      pick(call.team(), resizing->passes[i], x, y);
    });
    if (!resizing->blanks.empty()) resizing->fill_blanks(call.out<T>(), *blank.data<T>());
  };
}

template <class T>
using Interpolator = std::function<void(const Call&, const T*, T*)>;

template <class T>
Interpolator<T> interpolator(Setup& s, const std::shared_ptr<const Resizing>& resizing) {
  std::vector<std::vector<T>> weights;
  weights.reserve(resizing->passes.size());
  for (const Pass& pass : resizing->passes) {
    weights.emplace_back(pass.weights.begin(), pass.weights.end());
  }
  return [resizing, weights = std::move(weights), scratch = resizing->reserve(s, sizeof(T)),
          blank = T{s.node.real("extrapolation_value")}](const Call& call, const T* from, T* to) {
    const std::array buffers = {call.scratch<T>(scratch[0]), call.scratch<T>(scratch[1])};
    resizing->run(buffers, from, to, [&](size_t i, const T* x, T* y) {
      const Pass& pass = resizing->passes[i];
      const auto apply = pass.taps == 2 ? blend<T, 2> : pass.taps == 4 ? blend<T, 4> : blend<T, 0>;
      apply(call.team(), pass, weights[i].data(), x, y);
    });
    resizing->fill_blanks(to, blank);
  };
}

/// In the floating-point type F, then rounded and saturated, since a cubic overshoots.
template <class T, class F = std::conditional_t<sizeof(T) == 1, float, double>>
Launch interpolate_integers(Setup& s, const std::shared_ptr<const Resizing>& resizing) {
  const size_t input = s.reserve(s.size() * sizeof(F));
  const size_t output = s.reserve(s.out_size() * sizeof(F));
  return [=, interpolate = interpolator<F>(s, resizing), size = s.size(),
          out_size = s.out_size()](const Call& call) {
    auto* y = call.scratch<F>(output);
    std::copy_n(call.in<T>(0), size, call.scratch<F>(input));
    interpolate(call, call.scratch<F>(input), y);
    std::transform(y, y + out_size, call.out<T>(), [](F value) {
      using Limits = std::numeric_limits<T>;
      const F rounded = std::rint(value);
      if (rounded >= static_cast<F>(Limits::max())) return Limits::max();
      return rounded > static_cast<F>(Limits::min()) ? static_cast<T>(rounded) : Limits::min();
    });
  };
}

Launch resize(Setup& s) {
  const auto resizing = std::make_shared<const Resizing>(s);
  if (resizing->passes.empty()) {
    return [dtype = s.dtype(), size = s.size()](const Call& call) {
      copy_elements(dtype, call.in(0), call.out(), size);
    };
  }
  if (ops::interpolation_of(s.node) == Interpolation::kNearest) {
    return visit_storage(s.dtype(), [&]<class T>() { return nearest<T>(s, resizing); });
  }
  if (!is_float(s.dtype())) {
    return visit_integer(s.dtype(),
                         [&]<class T>() { return interpolate_integers<T>(s, resizing); });
  }
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [interpolate = interpolator<T>(s, resizing)](const Call& call) {
      interpolate(call, call.in<T>(0), call.out<T>());
    };
  });
}

}  // namespace

void add_resize(KernelTable& table) {
  table.add(
      "Resize",
      [](const Node& node) { return native_numbers(node) || node.string("mode") == "nearest"; },
      resize);
}

}  // namespace onward::cpu
