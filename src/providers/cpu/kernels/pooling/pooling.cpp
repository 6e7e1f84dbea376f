// Pooling and the gradient of MaxPool, with channels last, and MaxUnpool.

#include <numeric>

#include "ops/quantized/quantization.h"
#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

using Run = WindowRuns::Run;

Shape spatial_shape(const Setup& s) {
  const Shape input = s.shape();
  return {input.begin() + 1, input.end() - 1};
}

std::shared_ptr<const WindowRuns> runs_of(const Setup& s) {
  const ops::Window window = ops::window_of(s.node, spatial_shape(s), s.node.ints("kernel_shape"));
  return std::make_shared<WindowRuns>(window, s.shape().front(), s.shape().back());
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

Launch max_pool(Setup& s, const Simd& simd) {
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
      const T* x = call.in<T>(0);
      for_each_element(*runs, call.team(), [&](const Run& run, int64_t to, int64_t window) {
        int64_t best = -1;
        for (const int64_t tap : run.taps->offsets) {
          if (best < 0 || x[window + tap] > x[best] || is_nan(x[window + tap])) best = window + tap;
        }
        call.out<T>()[to] = best < 0 ? Larger::kIdentity<T> : x[best];
        if (wants_indices) call.out<int64_t>(1)[to] = best < 0 ? -1 : numbering(best);
      });
    };
  });
}

Launch average_pool(Setup& s, const Simd& simd) {
  const auto runs = runs_of(s);
  const auto count = [with_overhang = ops::counts_overhang(s.node),
                      with_pads = s.node.flag("count_include_pad"),
                      kernel = s.node.ints("kernel_shape")](const Run& run) {
    if (with_pads && with_overhang)
      return std::accumulate(kernel.begin(), kernel.end(), 1.0, std::multiplies());
    return static_cast<double>(with_pads ? run.taps->padded_count : std::ssize(run.taps->offsets));
  };
  if (s.dtype() == DType::kFloat32) {
    return [=, &simd](const Call& call) {
      runs->for_each(call.team(), 1 / static_cast<double>(simd.lanes), [&](const Run& run) {
        simd.sum_pool(runs->bind(run, call.in<float>(0), call.out<float>()),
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
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = call.in<int64_t>(1)[i];
        require(index >= 0 && index < size, "expected each index to be from 0 to {}, got {}",
                size - 1, index);
        y[index] = call.in<T>(0)[i];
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
