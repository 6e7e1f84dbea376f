"""Gradient cases for attention and rotary embeddings."""

import numpy as np

from support.gradients import case

case("Attention<is_causal = 1>(q, k, v)", 23, q=(2, 4, 5, 3), k=(2, 2, 5, 3), v=(2, 2, 5, 2))
case("Attention<is_causal = 1>(q, k, v)", 23, q=(2, 4, 3, 3), k=(2, 2, 5, 3), v=(2, 2, 5, 3))
case("Attention(q, k, v, bias)", 23, q=(2, 2, 3, 4), k=(2, 2, 5, 4), v=(2, 2, 5, 2), bias=(3, 5))
case("Attention(q, k, v, mask)", 23, q=(1, 2, 3, 4), k=(1, 2, 2, 4), v=(1, 2, 2, 2),
     mask=np.array([[True, False], [False, False], [True, True]]))  # fmt: skip
case("RotaryEmbedding(a, cos, sin)", 23, a=(2, 2, 3, 4), cos=(2, 3, 2), sin=(2, 3, 2))
