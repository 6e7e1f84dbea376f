"""Gradient cases for pools."""

from support.gradients import WINDOWS, case

for window in WINDOWS:
    for op in ("MaxPool", "AveragePool"):
        case(f"{op}<{window}, kernel_shape = [3, 3]>(a)", a=(2, 3, 6, 7))
for op in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, ", "LpPool<"):
    case(f"{op}kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(a)", a=(2, 2, 6))
for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
    case(f"{op}(a)", a=(2, 3, 4, 2))
case("MaxUnpool<kernel_shape = [2], strides = [2]>(a, i)", a=(1, 1, 2), i=[[[1, 2]]])
