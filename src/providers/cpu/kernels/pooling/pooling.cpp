// Pooling and the gradient of MaxPool, with channels last, and MaxUnpool.

#include <numeric>

#include "ops/quantized/quantization.h"
#include "providers/cpu/compute/convolution/line_pool.h"
#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

using Run = WindowRuns::Run;

ops::Window pool_window(const Setup& s) {
  const Shape input = s.shape();
  return ops::window_of(s.node, {input.begin() + 1, input.end() - 1}, s.node.ints("kernel_shape"));
}

std::shared_ptr<const WindowRuns> runs_of(const Setup& s) {
  return std::make_shared<WindowRuns>(pool_window(s), s.shape().front(), s.shape().back());
}

bool suits_lines(const Setup& s, const Simd& simd) {
  return s.dtype() == DType::kFloat32 && s.output_count() == 1 && s.size() > 0 &&
         LinePool::suits(simd, pool_window(s), s.shape().back());
}

Launch pool_by_lines(const Setup& s, const Simd& simd, std::optional<LinePool::Count> count) {
  const auto pool = std::make_shared<const LinePool>(simd, pool_window(s), s.shape().front(),
                                                     s.shape().back(), count);
  return [pool](const Call& call) { pool->run(call.team(), call.in<float>(0), call.out<float>()); };
}

/// Calls `body(run, output offset, offset of the window)` for each output element.
template <class Body>
void for_each_element(const WindowRuns& runs, Team& team, const Body& body) {
  runs.for_each(team, 2, [&](const Run& run) {
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
      for (int64_t channel = 0; channel < runs.channels(); ++channel) {
        body(run, run.output + pixel * runs.channels() + channel,
             run.input + pixel * runs.pixel_stride() + channel);
      }
    }
  });
}

/// Turns an offset with channels last into the index that MaxPool reports.
class IndexNumbering {
 public:
  explicit IndexNumbering(const Setup& s) : shape_(s.shape()) {
    Ints order = to_channels_first(s.rank());
    if (s.node.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
    strides_ = permute(strides_of(permute(shape_, order)), inverse_permutation(order));
  }

  int64_t operator()(int64_t offset) const {
    int64_t index = 0;
    for (int64_t axis = std::ssize(shape_) - 1; axis >= 0; offset /= shape_[axis--]) {
      index += offset % shape_[axis] * strides_[axis];
    }
    return index;
  }

 private:
  Shape shape_;
  Ints strides_;
};

/// The indices may be null.
template <class T>
void find_maxima(const WindowRuns& runs, const Run& run, const IndexNumbering& numbering,
                 const T* x, T* y, int64_t* indices) {
  const Ints& taps = run.taps->offsets;
  if (taps.empty()) {
    std::fill_n(y + run.output, run.pixels * run.channels, Larger::kIdentity<T>);
    if (indices != nullptr) std::fill_n(indices + run.output, run.pixels * run.channels, -1);
    return;
  }
  // Within an image, the index of a sum of offsets is the sum of their indices.
  Ints tap_indices(taps.size());
  std::ranges::transform(taps, tap_indices.begin(), numbering);
  const int64_t channel_step = numbering(1);
  for (int64_t pixel = 0, to = run.output; pixel < run.pixels; ++pixel) {
    const int64_t window = run.input + pixel * runs.pixel_stride();
    const int64_t corner = numbering(window);
    for (int64_t channel = 0; channel < run.channels; ++channel, ++to) {
      const T* own = x + window + channel;
      T top = own[taps[0]];
      size_t best = 0;
      for (size_t tap = 1; tap < taps.size(); ++tap) {
        const T value = own[taps[tap]];
        best += (tap - best) * static_cast<size_t>((value > top) | is_nan(value));
        top = value > top ? value : top;
        if (is_nan(value)) top = value;
      }
      y[to] = top;
      if (indices != nullptr) indices[to] = corner + channel * channel_step + tap_indices[best];
    }
  }
}

Launch max_pool(Setup& s, const Simd& simd) {
  if (suits_lines(s, simd)) return pool_by_lines(s, simd, std::nullopt);
  const auto runs = runs_of(s);
  const bool wants_indices = s.output_count() > 1;
  if (s.dtype() == DType::kFloat32 && !wants_indices) {
    return [runs, &simd](const Call& call) {
      runs->for_each(call.team(), 1 / static_cast<double>(simd.lanes), [&](const Run& run) {
        simd.max_pool(runs->bind(run, call.in<float>(0), call.out<float>()));
      });
    };
  }
  if (ops::is_byte_integer(s.dtype()) && !wants_indices) {
    return [runs, &simd, is_signed = s.dtype() == DType::kInt8](const Call& call) {
      runs->for_each(call.team(), 0.25 / static_cast<double>(simd.lanes), [&](const Run& run) {
        simd.max_pool_codes(runs->bind(run, call.in(0), call.out()), is_signed);
      });
    };
  }
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [=, numbering = IndexNumbering(s)](const Call& call) {
      runs->for_each(call.team(), 2, [&](const Run& run) {
        find_maxima(*runs, run, numbering, call.in<T>(0), call.out<T>(),
                    wants_indices ? call.out<int64_t>(1) : nullptr);
      });
    };
  });
}

Launch average_pool(Setup& s, const Simd& simd) {
  using enum LinePool::Count;
  const auto counted = !s.node.flag("count_include_pad") ? kInside
                       : ops::counts_overhang(s.node)    ? kWhole
                                                         : kPadded;
  if (suits_lines(s, simd)) return pool_by_lines(s, simd, counted);
  const auto runs = runs_of(s);
  const auto count = [counted, kernel = s.node.ints("kernel_shape")](const Run& run) {
    if (counted == kWhole)
      return std::accumulate(kernel.begin(), kernel.end(), 1.0, std::multiplies());
    return static_cast<double>(counted == kPadded ? run.taps->padded_count
                                                  : std::ssize(run.taps->offsets));
  };
  if (s.dtype() == DType::kFloat32) {
    return [=, &simd](const Call& call) {
      runs->for_each(call.team(), 1 / static_cast<double>(simd.lanes), [&](const Run& run) {
        simd.sum_pool(runs->bind(run, call.in<float>(0), call.out<float>()), nullptr,
                      static_cast<float>(1 / count(run)));
      });
    };
  }
  return [=](const Call& call) {
    for_each_element(*runs, call.team(), [&](const Run& run, int64_t to, int64_t window) {
      double sum = 0;
      for (const int64_t tap : run.taps->offsets) sum += call.in<double>(0)[window + tap];
      call.out<double>()[to] = sum / count(run);
    });
  };
}

/// Windows overlap, so an image is one thread's.
Launch max_pool_gradient(Setup& s, const Simd& simd) {
  const Shape input = s.shape(1);
  const auto runs = std::make_shared<const WindowRuns>(
      ops::window_of(s.node, {input.begin() + 1, input.end() - 1}, s.node.ints("kernel_shape")), 1,
      s.shape().back());
  return [runs, &simd, batch = s.shape()[0]](const Call& call) {
    call.team().for_ranges(
        batch, static_cast<double>(runs->input_size()), [&](int64_t image, int64_t end) {
          Team alone(1);
          for (; image < end; ++image) {
            const float* dy = call.in<float>(0) + image * runs->output_size();
            const float* x = call.in<float>(1) + image * runs->input_size();
            auto* y = const_cast<float*>(call.in<float>(2)) + image * runs->output_size();
            float* dx = call.out<float>() + image * runs->input_size();
            std::fill_n(dx, runs->input_size(), 0.0F);
            runs->for_each(alone, 0, [&](const WindowRuns::Run& run) {
              simd.training.max_pool_gradient(runs->bind(run, x, y), dy + run.output,
                                              dx + run.input);
            });
          }
        });
  };
}

/// This runs on one thread, since of two values with one index the later must win.
Launch max_unpool(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [count = s.size(), size = s.out_size()](const Call& call) {
      T* y = call.out<T>();
      std::fill_n(y, size, T{0});
      const T* x = call.in<T>(0);
      for (const int64_t& index : std::span(call.in<int64_t>(1), count)) {
        if (index < 0 || index >= size)
          fail(ErrorCode::kInvalidArgument, "expected each index to be from 0 to {}, got {}",
               size - 1, index);
        y[index] = *x++;
      }
    };
  });
}

}  // namespace

void add_pooling(KernelTable& table) {
  table.add(kMaxPool, native_numbers, max_pool);
  table.add(kAveragePool, native_floats, average_pool);
  table.add(kMaxPoolGradient, any_type, max_pool_gradient);
  table.add("MaxUnpool", native_floats, max_unpool);
}

}  // namespace onward::cpu
