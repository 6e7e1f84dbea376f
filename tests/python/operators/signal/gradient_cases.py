"""Gradient cases for Fourier transforms."""

from support.gradients import case

for inverse in (0, 1):
    for parts in (1, 2):
        case(f"DFT<inverse = {inverse}>(a)", a=(2, 5, parts))
    for length in (3, 8):
        case(f"DFT<inverse = {inverse}>(a, length, axis)", a=(1, 6, 2, 2), length=length, axis=1)
for size in (5, 6):
    case("DFT<onesided = 1>(a)", a=(2, size, 1))
    case("DFT<onesided = 1, inverse = 1>(a, length)", a=(2, size // 2 + 1, 2), length=size)
case("DFT<axis = 2>(a)", opset=17, a=(1, 2, 4, 2))

case("STFT(a, step, window)", a=(2, 11, 1), step=2, window=(4,))
case("STFT<onesided = 0>(a, step, , length)", a=(1, 9, 2), step=3, length=5)
