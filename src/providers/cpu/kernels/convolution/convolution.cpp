// Convolution. With channels last, a patch is a few runs of the image, so the matrix product reads
// patches where they lie and there is no im2col buffer.

#include <algorithm>

#include "providers/cpu/compute/convolution/clipped_products.h"
#include "providers/cpu/compute/convolution/conv_weights.h"
#include "providers/cpu/compute/convolution/patches.h"
#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/compute/convolution/winograd.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/kernels/convolution/padded_image.h"
#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

ops::Window window_of(const Setup& s, const Shape& weights) {
  const Shape input = s.shape();
  return ops::window_of(s.node, {input.begin() + 1, input.end() - 1}, ops::spatial(weights));
}

/// A Convolution holds a lowered Conv node's shapes, and finds its packed weights.
struct Convolution {
  Convolution(Setup& s, const Simd& simd)
      : is_packed(s.node.has("weight_shape")),
        weight_shape(is_packed ? s.node.ints("weight_shape") : s.shape(1)),
        batch(s.shape().front()),
        channels(s.shape().back()),
        window(window_of(s, weight_shape)),
        layout(simd, weight_shape, s.node.integer("group"), s.node.flag("transposed"),
               words_of(s.node), s.node.integer("winograd_tile")) {
    output = {batch};
    for (const auto& axis : window) output.push_back(axis.output);
    output.push_back(layout.groups * layout.filters);
    if (s.node.flag("allows_winograd")) {
      layout.winograd_tile = best_tile_for_changing_weights(simd, window, batch, channels,
                                                            layout.filters, layout.words);
      if (layout.winograd_tile != 0) layout.words = Words::kFloat32;
    }
    if (!is_packed) scratch = s.reserve(layout.size() * sizeof(float));
  }

  const float* weights(const Call& call) const {
    if (is_packed) return call.in<float>(1);
    layout.pack(call.in<float>(1), call.scratch<float>(scratch), call.team());
    return call.scratch<float>(scratch);
  }

  bool is_packed;
  Shape weight_shape;
  int64_t batch;
  int64_t channels;
  ops::Window window;
  ConvWeights layout;
  Shape output;
  size_t scratch = 0;
};

Launch depthwise(Setup& s, const Simd& simd, const Convolution& conv) {
  const Epilogue epilogue(s, simd, conv.output, false);
  const auto runs = std::make_shared<WindowRuns>(conv.window, conv.batch, conv.channels);
  return [=, &simd](const Call& call) {
    const float* weights = conv.weights(call);
    runs->for_each(call.team(),
                   static_cast<double>(conv.layout.channels) / static_cast<double>(simd.lanes),
                   [&](const auto& run) {
                     simd.depthwise(runs->bind(run, call.in<float>(0), epilogue.target(call)),
                                    conv.layout.channels, weights, run.taps->weight_offsets.data(),
                                    call.in<float>(kBiasInput), epilogue.activation());
                   });
    epilogue.finish(call);
  };
}

Launch dense(Setup& s, const Simd& simd, const Convolution& conv) {
  const Epilogue epilogue(s, simd, conv.output);
  const PaddedImage padded(s, simd, conv.window, conv.batch, conv.channels, conv.layout.words);
  const ConvWeights& layout = conv.layout;
  const int64_t group_words = words_in(layout.channels, layout.words);
  GemmShape patches =
      patches_of(padded.shape(), conv.window, group_words, layout.filters, layout.groups);
  patches.words = layout.words;
  const auto gemm = std::make_shared<Gemm>(simd, std::move(patches), epilogue.activation(),
                                           s.threads(), layout.groups);
  return [=](const Call& call) {
    const float* weights = conv.weights(call);
    const float* image = padded.of(call);
    gemm->run(call.team(), [&](int64_t group) {
      const auto own = [&](auto* all) {
        return all != nullptr ? all + group * layout.filters : all;
      };
      return GemmOperands{image + group * group_words, weights + group * layout.group_size(),
                          own(epilogue.target(call)), own(call.in<float>(kBiasInput)),
                          own(epilogue.addend(call))};
    });
    epilogue.finish(call);
  };
}

Launch winograd(Setup& s, const Simd& simd, const Convolution& conv) {
  const Epilogue epilogue(s, simd, conv.output);
  const Winograd method(simd, conv.layout.winograd_tile, conv.window, conv.batch,
                        conv.layout.groups, conv.layout.channels, conv.layout.filters,
                        epilogue.activation(), s.threads());
  return [=, scratch = s.reserve(method.scratch_bytes())](const Call& call) {
    method.run(call.team(),
               {call.in<float>(0), conv.weights(call), epilogue.target(call),
                call.in<float>(kBiasInput), epilogue.addend(call)},
               call.scratch<float>(scratch));
    epilogue.finish(call);
  };
}

Launch clipped(Setup& s, const Simd& simd, const Convolution& conv) {
  const Epilogue epilogue(s, simd, conv.output, false);
  const auto method = std::make_shared<const ClippedProducts>(
      simd, conv.window, conv.batch, conv.layout.groups, conv.layout.channels, conv.layout.filters,
      epilogue.activation(), s.threads());
  return [=, scratch = s.reserve(method->scratch_bytes())](const Call& call) {
    method->run(
        call.team(),
        {call.in<float>(0), conv.weights(call), epilogue.target(call), call.in<float>(kBiasInput)},
        call.scratch<float>(scratch));
    epilogue.finish(call);
  };
}

Launch lowered_conv(Setup& s, const Simd& simd) {
  const Convolution conv(s, simd);
  if (conv.layout.winograd_tile != 0) return winograd(s, simd, conv);
  if (conv.layout.is_depthwise()) return depthwise(s, simd, conv);
  const bool clips = conv.layout.words == Words::kFloat32 && s.size() > 0 &&
                     ClippedProducts::suits(conv.window, conv.batch, conv.layout.filters);
  return clips ? clipped(s, simd, conv) : dense(s, simd, conv);
}

/// Computes straight from the definition, with channels first. It serves float64.
Launch plain_conv(Setup& s) {
  const Shape input = s.shape(0);
  const Shape weights = s.shape(1);
  const Shape output = s.out_shape();
  const ops::Window window = ops::window_of(s.node, ops::spatial(input), ops::spatial(weights));
  const auto runs = std::make_shared<WindowRuns>(window, 1, 1);
  const int64_t filters_per_group = weights[0] / s.node.integer("group");
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [=](const Call& call) {
      const int64_t pixels = product(output, 2);
      const int64_t taps = product(weights, 2);
      call.team().for_each(output[0] * output[1], [&](int64_t plane, int) {
        const int64_t filter = plane % output[1];
        const int64_t first =
            plane / output[1] * input[1] + filter / filters_per_group * weights[1];
        T* y = call.out<T>() + plane * pixels;
        std::fill_n(y, pixels, call.in<T>(2) != nullptr ? call.in<T>(2)[filter] : 0);
        Team alone(1);
        for (int64_t channel = 0; channel < weights[1]; ++channel) {
          const T* x = call.in<T>(0) + (first + channel) * runs->input_size();
          const T* w = call.in<T>(1) + (filter * weights[1] + channel) * taps;
          runs->for_each_tap(
              alone, [&](int64_t from, int64_t to, int64_t tap) { y[to] += x[from] * w[tap]; });
        }
      });
    };
  });
}

}  // namespace

void add_convolution(KernelTable& table) {
  table.add(kConv, any_type, lowered_conv);
  table.add("Conv", native_floats, plain_conv);
}

}  // namespace onward::cpu
