"""Gradient cases for operators that reshape or rearrange a tensor."""

from support.gradients import case

case("Reshape(a, shape)", a=(2, 3, 4), shape=[0, -1])
case("Flatten<axis = 2>(a)", a=(2, 3, 4))
case("u = Unsqueeze(a, axes) y = Squeeze(u, first)", a=(2, 3), axes=[0, 2], first=[0])
case("Transpose<perm = [2, 0, 1]>(a)", a=(2, 3, 4))
case("Transpose(a)", a=(2, 3, 4))
case("Expand(a, shape)", a=(3, 1), shape=[2, 1, 4])
case("Tile(a, repeats)", a=(2, 3), repeats=[3, 2])
case("Concat<axis = -1>(a, b, a)", a=(2, 3), b=(2, 1))
case("unused, y, rest = Split<axis = 1>(a, sizes)", a=(2, 6), sizes=[1, 3, 2])
case("Slice(a, starts, ends)", a=(4, 5), starts=[-3, 1], ends=[100, -1])
case("Slice(a, starts, ends, axes)", a=(4, 5), starts=[3], ends=[1], axes=[-1])
case(
    "Slice(a, starts, ends, axes, steps)",
    a=(5, 6),
    starts=[-1, 0],
    ends=[-9, 6],
    axes=[0, 1],
    steps=[-2, 3],
)
case("Pad(a, pads, fill)", a=(3, 4), pads=[1, -1, 0, 2], fill=())
for mode in ("reflect", "edge", "wrap"):
    case(f'Pad<mode = "{mode}">(a, pads, , axes)', a=(3, 4), pads=[2, 3], axes=[1])
case("Trilu(a)", a=(4, 4))
case("DepthToSpace<blocksize = 2>(a)", a=(1, 8, 2, 3))
case("SpaceToDepth<blocksize = 2>(a)", a=(1, 2, 4, 2))
case("CenterCropPad(a, shape)", a=(5, 2), shape=[3, 4])
case("ReverseSequence(a, lengths)", a=(4, 2, 3), lengths=[2, 4])
