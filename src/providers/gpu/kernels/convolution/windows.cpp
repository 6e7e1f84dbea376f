#include "providers/gpu/kernels/convolution/windows.h"

namespace onward::gpu {
namespace {

constexpr std::string_view kWindowHelpers = R"(
#define WINDOW inputs, outputs, extents, strides, dilations, pads, COUNT(inputs)
#define WINDOW_PARAMETERS const idx* inputs, const idx* outputs, const idx* extents, \
    const idx* strides, const idx* dilations, const idx* pads, int rank
#define IN_PIXEL_OF(out_pixel, tap) in_pixel_of(out_pixel, tap, WINDOW)
#define OUT_PIXEL_OF(in_pixel, tap) out_pixel_of(in_pixel, tap, WINDOW)

FUNCTION idx in_pixel_of(idx out_pixel, idx tap, WINDOW_PARAMETERS) {
  idx in_pixel = 0;
  idx unit = 1;
  int is_inside = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = out_pixel % outputs[axis] * strides[axis] + tap % extents[axis] * dilations[axis] - pads[axis];
    is_inside &= at >= 0 && at < inputs[axis];
    in_pixel += is_inside ? at * unit : 0;
    unit *= inputs[axis];
    out_pixel /= outputs[axis];
    tap /= extents[axis];
  }
  return is_inside ? in_pixel : -1;
}

FUNCTION idx out_pixel_of(idx in_pixel, idx tap, WINDOW_PARAMETERS) {
  idx out_pixel = 0;
  idx unit = 1;
  int is_inside = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = in_pixel % inputs[axis] + pads[axis] - tap % extents[axis] * dilations[axis];
    is_inside &= at >= 0 && at % strides[axis] == 0 && at / strides[axis] < outputs[axis];
    out_pixel += is_inside ? at / strides[axis] * unit : 0;
    unit *= outputs[axis];
    in_pixel /= inputs[axis];
    tap /= extents[axis];
  }
  return is_inside ? out_pixel : -1;
}
)";

}  // namespace

Task windowed(Task task, const ops::Window& window, bool is_fixed) {
  using Axis = ops::Window::value_type;
  const auto add = [&](const char* name, int64_t Axis::*member, bool is_constant) {
    Ints values;
    for (const Axis& axis : window) values.push_back(axis.*member);
    if (is_constant) {
      task.constants(name, values);
    } else {
      task.indices(name, values);
    }
    return values;
  };
  task.index("in_pixels", element_count(add("inputs", &Axis::input, false)));
  task.index("out_pixels", element_count(add("outputs", &Axis::output, false)));
  const int64_t taps = element_count(add("extents", &Axis::kernel, is_fixed));
  if (is_fixed) {
    task.define("taps", taps);
  } else {
    task.index("taps", taps);
  }
  add("strides", &Axis::stride, is_fixed);
  add("dilations", &Axis::dilation, is_fixed);
  add("pads", &Axis::pad_begin, is_fixed);
  add("end_pads", &Axis::pad_end, false);
  return task.include(kWindowHelpers);
}

}  // namespace onward::gpu
