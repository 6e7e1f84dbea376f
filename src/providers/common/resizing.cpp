#include "providers/common/resizing.h"

#include <algorithm>
#include <numeric>

#include "base/memory/arena.h"
#include "ops/image/images.h"

namespace onward {
namespace {

using Pass = Resizing::Pass;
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

/// Returns the axes that change. Those that shrink come first, and the innermost, whose pass is the
/// slowest for each element, is taken when the tensor is smallest.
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

/// A Filter gives the pixels around a position, and their weights.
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

/// For a signal with one axis, the tables are many times the size of the result.
void require_room_for_tables(const Node& node, const ops::ResizeModes& modes,
                             const std::vector<Axis>& axes) {
  const Arena* limited = Arena::Scope::current();
  if (limited == nullptr) return;
  const bool is_nearest = modes.interpolation == Interpolation::kNearest;
  size_t bytes = 0;
  for (const Axis& axis : axes) {
    const int64_t taps = is_nearest ? 1 : Filter(node, modes.interpolation, axis).taps();
    bytes += element_count(Shape{axis.output, taps}) *
             (sizeof(int64_t) + (is_nearest ? 0 : sizeof(double)));
    limited->require_room(bytes);
  }
}

void tabulate(const Node& node, const ops::ResizeModes& modes, const Axis& axis, Pass& pass,
              Ints& outside) {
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

}  // namespace

Resizing::Resizing(const Setup& s) {
  const ops::ResizeModes modes(s.node);
  const Shape result = s.out_shape();
  Shape shape = s.shape();
  const std::vector<Axis> axes = changing_axes(s, modes);
  require_room_for_tables(s.node, modes, axes);
  for (const Axis& axis : axes) {
    Pass& pass = passes.emplace_back(Pass{product(shape, 0, axis.index), axis.input, axis.output,
                                          product(shape, axis.index + 1)});
    Pass blank = {product(result, 0, axis.index), 0, axis.output, product(result, axis.index + 1)};
    tabulate(s.node, modes, axis, pass, blank.sources);
    if (!blank.sources.empty()) blanks.push_back(std::move(blank));
    shape[axis.index] = axis.output;
  }
}

std::array<size_t, 2> Resizing::reserve(Setup& s, size_t element_bytes) const {
  std::array<size_t, 2> sizes = {};
  for (size_t i = 0; i + 1 < passes.size(); ++i) {
    sizes[i % 2] = std::max<size_t>(sizes[i % 2], passes[i].output_size());
  }
  return {s.reserve(sizes[0] * element_bytes), s.reserve(sizes[1] * element_bytes)};
}

}  // namespace onward
