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
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = out_pixel % outputs[axis] * strides[axis] + tap % extents[axis] * dilations[axis] - pads[axis];
    if (at < 0 || at >= inputs[axis]) return -1;
    in_pixel += at * unit;
    unit *= inputs[axis];
    out_pixel /= outputs[axis];
    tap /= extents[axis];
  }
  return in_pixel;
}

FUNCTION idx out_pixel_of(idx in_pixel, idx tap, WINDOW_PARAMETERS) {
  idx out_pixel = 0;
  idx unit = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = in_pixel % inputs[axis] + pads[axis] - tap % extents[axis] * dilations[axis];
    if (at < 0 || at % strides[axis] != 0 || at / strides[axis] >= outputs[axis]) return -1;
    out_pixel += at / strides[axis] * unit;
    unit *= outputs[axis];
    in_pixel /= inputs[axis];
    tap /= extents[axis];
  }
  return out_pixel;
}
)";

}  // namespace

Task windowed(Task task, const ops::Window& window) {
  using Axis = ops::Window::value_type;
  const auto add = [&](const char* name, int64_t Axis::*member) {
    Ints values;
    for (const Axis& axis : window) values.push_back(axis.*member);
    task.indices(name, values);
    return values;
  };
  task.index("in_pixels", element_count(add("inputs", &Axis::input)));
  task.index("out_pixels", element_count(add("outputs", &Axis::output)));
  task.index("taps", element_count(add("extents", &Axis::kernel)));
  add("strides", &Axis::stride);
  add("dilations", &Axis::dilation);
  add("pads", &Axis::pad_begin);
  add("end_pads", &Axis::pad_end);
  return task.include(kWindowHelpers);
}

}  // namespace onward::gpu
