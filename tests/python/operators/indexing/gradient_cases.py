"""Gradient cases for gathers, scatters and selections."""

import numpy as np

from support.gradients import case, with_zeros

case("Compress<axis = 0>(a, keep)", a=(3, 2), keep=np.array([True, False, True]))
for axis in (0, 1, -1):
    case(f"Gather<axis = {axis}>(a, i)", a=(3, 4, 3), i=np.array([[0, 2], [-1, 0]], np.int32))
case("Gather<axis = 1>(a, i)", a=(2, 3, 4), i=np.array(0))
case("GatherElements<axis = 1>(a, i)", a=(3, 4), i=[[0, 0, -1], [3, 1, 1]])
case("GatherND(a, i)", a=(3, 4, 2), i=[[0, 1], [2, -1], [0, 1]])
case("GatherND<batch_dims = 1>(a, i)", a=(2, 4, 2), i=[[1], [3]])
case("ScatterElements<axis = 1>(a, i, b)", a=(2, 4), i=[[0, 2], [3, 1]], b=(2, 2))
case("ScatterND(a, i, b)", a=(4, 3), i=[[2], [0]], b=(2, 3))
for how in ("add", "mul", "max", "min"):
    case(
        f'ScatterElements<axis = 1, reduction = "{how}">(a, i, b)',
        a=with_zeros(2, 4),
        i=[[0, 2, 2], [1, 1, 3]],
        b=(2, 3),
    )
    case(f'ScatterND<reduction = "{how}">(a, i, b)', a=(4, 3), i=[[2], [0], [2]], b=(3, 3))
case("y, i = TopK<axis = 0>(a, k)", a=(5, 3), k=[2])
