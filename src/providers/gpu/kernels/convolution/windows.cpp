#include "providers/gpu/kernels/convolution/windows.h"

namespace onward::gpu {
namespace {

constexpr std::string_view kHelpers = R"(
#define WINDOW inputs, outputs, extents, strides, dilations, pads, COUNT(inputs)
#define WINDOW_PARAMETERS const idx* inputs, const idx* outputs, const idx* extents, \
    const idx* strides, const idx* dilations, const idx* pads, int rank
#define PLACE_OF(pixel, tap) place_of(pixel, tap, WINDOW)
#define PIXEL_OF(place, tap) pixel_of(place, tap, WINDOW)

FUNCTION idx place_of(idx pixel, idx tap, WINDOW_PARAMETERS) {
  idx place = 0;
  idx unit = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = pixel % outputs[axis] * strides[axis] + tap % extents[axis] * dilations[axis] - pads[axis];
    if (at < 0 || at >= inputs[axis]) return -1;
    place += at * unit;
    unit *= inputs[axis];
    pixel /= outputs[axis];
    tap /= extents[axis];
  }
  return place;
}

FUNCTION idx pixel_of(idx place, idx tap, WINDOW_PARAMETERS) {
  idx pixel = 0;
  idx unit = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const idx at = place % inputs[axis] + pads[axis] - tap % extents[axis] * dilations[axis];
    if (at < 0 || at % strides[axis] != 0 || at / strides[axis] >= outputs[axis]) return -1;
    pixel += at / strides[axis] * unit;
    unit *= outputs[axis];
    place /= inputs[axis];
    tap /= extents[axis];
  }
  return pixel;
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
  task.index("places", element_count(add("inputs", &Axis::input)));
  task.index("pixels", element_count(add("outputs", &Axis::output)));
  task.index("taps", element_count(add("extents", &Axis::kernel)));
  add("strides", &Axis::stride);
  add("dilations", &Axis::dilation);
  add("pads", &Axis::pad_begin);
  add("end_pads", &Axis::pad_end);
  return task.include(kHelpers);
}

}  // namespace onward::gpu
