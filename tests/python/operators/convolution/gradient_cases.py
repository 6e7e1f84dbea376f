"""Gradient cases for convolutions."""

from support.gradients import WINDOWS, case

for window in WINDOWS:
    case(f"Conv<{window}>(a, w, b)", a=(2, 3, 6, 7), w=(4, 3, 3, 3), b=(4,))
    case(f"Conv<{window}, group = 3>(a, w)", a=(2, 3, 6, 7), w=(3, 1, 3, 3))
    case(f"ConvTranspose<{window}>(a, w, b)", a=(2, 3, 3, 4), w=(3, 2, 3, 3), b=(2,))
case("Conv<group = 2, strides = [2]>(a, w)", a=(2, 4, 8), w=(6, 2, 2))
case("Conv<group = 2>(a, w)", a=(2, 4, 3, 3), w=(6, 2, 1, 1))
case("Conv<strides = [2, 2]>(a, w)", a=(2, 3, 4, 5), w=(2, 3, 1, 1))
case("Conv<pads = [3, 0, 0, 1, 0, 1]>(a, w)", a=(1, 2, 3, 3, 3), w=(2, 2, 2, 1, 2))
case(
    "ConvTranspose<group = 2, strides = [3], output_padding = [2]>(a, w)", a=(2, 4, 3), w=(4, 3, 2)
)
case("ConvTranspose<strides = [2], output_shape = [6]>(a, w)", a=(2, 2, 3), w=(2, 3, 3))
