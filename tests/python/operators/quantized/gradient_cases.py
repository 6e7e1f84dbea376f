"""Gradient cases for products with quantized weights."""

import numpy as np

from support.gradients import case

for scales, given in (("Identity(t)", (3, 2)), ("CastLike(t, a)", [[1, -1], [2, 1], [1, 1]])):
    case(
        f"s = {scales} "
        "y = com.microsoft.MatMulNBits<K = 20, N = 3, block_size = 16>(a, q, s, , , b)",
        a=(2, 20),
        q=np.arange(48, dtype=np.uint8).reshape(3, 2, 8) * 5,
        t=given,
        b=(3,),
    )
