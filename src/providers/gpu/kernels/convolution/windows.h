// Kernels that slide a window over an image.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Gives the task `in_pixels`, `out_pixels` and `taps`, which count the pixels of an image, those
/// of the result for it, and the taps of the window. IN_PIXEL_OF(out_pixel, tap) is the input pixel
/// under that tap of that window. OUT_PIXEL_OF(in_pixel, tap) is the window whose tap lies on that
/// input pixel. Each is -1 if there is none. With `is_fixed`, all but the images' sizes is written
/// into the source, which spares most of the divisions.
Task windowed(Task task, const ops::Window& window, bool is_fixed = false);

/// Returns whether the node is a private one whose images have their channels last.
inline bool has_channels_last(const Node& node) {
  return node.has("channels_last") && node.flag("channels_last");
}

/// Returns the shape of one of the node's images, channels first.
inline Shape channels_first(const Node& node, const Shape& stored) {
  return has_channels_last(node) ? permute(stored, ops::to_channels_first(std::ssize(stored)))
                                 : stored;
}

}  // namespace onward::gpu
