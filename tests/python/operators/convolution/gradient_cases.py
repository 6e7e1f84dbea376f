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

case("Col2Im(a, image, block)", a=(2, 8, 6), image=[3, 4], block=[2, 2])
case(
    "Col2Im<strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]>(a, image, block)",
    a=(1, 12, 6),
    image=[4, 4],
    block=[3, 2],
)
case("Col2Im(a, image, block)", a=(1, 4, 4), image=[5], block=[2])
