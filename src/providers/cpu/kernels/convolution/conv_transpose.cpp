// Col2Im, and the kernels of ConvTranspose. They go by the pixels of the result, and gather what
// lands on each, so threads never meet and each sum has a fixed order.

#include "ops/convolution/conv_transpose.h"

#include <algorithm>

#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

/// Sums a run's taps, after the bias if there is one.
template <class T>
void sum_taps(const Simd& simd, const simd::WindowRun& run, const T* bias) {
  if constexpr (std::is_same_v<T, float>) {
    if (run.channels > 1) return simd.sum_pool(run, bias, 1);
    if (bias == nullptr && run.pixel_stride == 1 && run.output_stride == 1 && run.pixels > 1) {
      return simd.pool_line(simd::Operator::kAdd,
                            {static_cast<const T*>(run.input), run.tap_offsets, run.taps,
                             static_cast<T*>(run.output), run.pixels});
    }
  }
  for (int64_t channel = 0; channel < run.channels; ++channel) {
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
      const T* x = static_cast<const T*>(run.input) + pixel * run.pixel_stride + channel;
      T sum = bias != nullptr ? bias[channel] : 0;
      for (int64_t tap = 0; tap < run.taps; ++tap) sum = Plus()(sum, x[run.tap_offsets[tap]]);
      static_cast<T*>(run.output)[pixel * run.output_stride + channel] = sum;
    }
  }
}

ops::Window window_with_channels_last(const Setup& s, const Shape& weights) {
  const Shape input = s.shape();
  return ops::transposed_window(s.node, {input.begin() + 1, input.end() - 1},
                                ops::spatial(weights));
}

template <class T>
Launch conv_transpose_col2im_of(Setup& s, const Simd& simd) {
  const Shape weights = s.ints(1);
  const ops::Window window = window_with_channels_last(s, weights);
  const int64_t groups = s.node.integer("group");
  const int64_t filters = weights[1];
  const int64_t channels = groups * filters;
  const auto runs = std::make_shared<const WindowRuns>(
      window, s.shape()[0], channels,
      WindowRuns::Source{s.shape().back(), product(s.shape(), 1), filters, groups == 1});
  // A widened run needs the bias once for each of its pixels.
  const int64_t copies = groups == 1 ? std::min(window.back().stride, window.back().kernel) : 1;
  return [=, &simd, group_size = product(weights, 1),
          scratch = s.reserve(copies * channels * sizeof(T))](const Call& call) {
    T* bias = call.in<T>(2) != nullptr ? call.scratch<T>(scratch) : nullptr;
    for (int64_t i = 0; bias != nullptr && i < copies; ++i)
      std::copy_n(call.in<T>(2), channels, bias + i * channels);
    runs->for_each(call.team(), 0.25, [&](WindowRuns::Run run) {
      if (groups > 1) run.channels = filters;
      for (int64_t group = 0; group < groups; ++group) {
        sum_taps(
            simd,
            runs->bind(run, call.in<T>(0) + group * group_size, call.out<T>() + group * filters),
            bias != nullptr ? bias + group * filters : nullptr);
      }
    });
  };
}

Launch conv_transpose_col2im(Setup& s, const Simd& simd) {
  return visit_float(s.dtype(), [&]<class T>() { return conv_transpose_col2im_of<T>(s, simd); });
}

Launch depthwise_transpose(Setup& s, const Simd& simd) {
  const int64_t channels = s.shape().back();
  const auto runs = std::make_shared<const WindowRuns>(
      window_with_channels_last(s, s.node.ints("weight_shape")), s.shape()[0], channels,
      WindowRuns::Source{channels, product(s.shape(), 1)});
  return [runs, &simd](const Call& call) {
    runs->for_each(
        call.team(), 1 / static_cast<double>(simd.lanes), [&](const WindowRuns::Run& run) {
          simd.depthwise(runs->bind(run, call.in<float>(0), call.out<float>()), 1,
                         call.in<float>(1), run.taps->weight_offsets.data(), call.in<float>(2), {});
        });
  };
}

/// Computes straight from the definition. It serves nodes that cannot be decomposed, for want of a
/// rank.
template <class T>
Launch plain_conv_transpose_of(const Setup& s) {
  const Shape input = s.shape(0);
  const Shape weights = s.shape(1);
  const auto runs = std::make_shared<const WindowRuns>(
      ops::transposed_window(s.node, ops::spatial(input), ops::spatial(weights)), 1, 1,
      WindowRuns::Source{1, product(input, 2)});
  const int64_t groups = s.node.integer("group");
  const int64_t depth = weights[0] / groups;
  const int64_t filters = weights[1];
  return [=, taps = product(weights, 2)](const Call& call) {
    call.team().for_each(input[0] * groups * filters, [&](int64_t plane, int) {
      T* y = call.out<T>() + plane * runs->output_size();
      std::fill_n(y, runs->output_size(),
                  call.in<T>(2) != nullptr ? call.in<T>(2)[plane % (groups * filters)] : 0);
      Team alone(1);
      for (int64_t i = 0; i < depth; ++i) {
        const int64_t channel = plane / filters * depth + i;
        const T* x = call.in<T>(0) + channel * runs->input_size();
        const T* w = call.in<T>(1) + (channel % weights[0] * filters + plane % filters) * taps;
        runs->for_each_tap(
            alone, [&](int64_t from, int64_t to, int64_t tap) { y[to] += x[from] * w[tap]; });
      }
    });
  };
}

Launch plain_conv_transpose(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return plain_conv_transpose_of<T>(s); });
}

Launch col2im(Setup& s, const Simd& simd) {
  const int64_t patches = s.shape()[2];
  const auto runs = std::make_shared<const WindowRuns>(
      ops::window_of(s.node, s.ints(1), s.ints(2)), product(s.out_shape(), 0, 2), 1,
      WindowRuns::Source{1, product(s.ints(2)) * patches, patches});
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [runs, &simd](const Call& call) {
      runs->for_each(call.team(), 0.5, [&](const WindowRuns::Run& run) {
        sum_taps<T>(simd, runs->bind(run, call.in<T>(0), call.out<T>()), nullptr);
      });
    };
  });
}

}  // namespace

void add_conv_transpose(KernelTable& table) {
  table.add(ops::kConvTransposeCol2Im, native_floats, conv_transpose_col2im);
  table.add(kDepthwiseTranspose, any_type, depthwise_transpose);
  table.add(
      "ConvTranspose",
      [](const Node& node) { return native_floats(node) && node.output()->rank() < 0; },
      plain_conv_transpose);
  table.add("Col2Im", native_numbers, col2im);
}

}  // namespace onward::cpu
