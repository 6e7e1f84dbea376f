"""Gradient cases for RNN, GRU and LSTM."""

import numpy as np

from support.gradients import case

for op, gates, flags in [
    ("RNN", 1, 'direction = "reverse", clip = 0.9'),
    ("GRU", 3, "linear_before_reset = 0"),
    ("GRU", 3, 'linear_before_reset = 1, activations = ["HardSigmoid", "Softsign"]'),
    ("LSTM", 4, "input_forget = 1"),
]:
    case(
        f"{op}<hidden_size = 2, {flags}>(a, w, r, b)",
        a=(4, 2, 3),
        w=(1, 2 * gates, 3),
        r=(1, 2 * gates, 2),
        b=(1, 4 * gates),
    )
case(
    """all, last, cell = LSTM<hidden_size = 2, direction = "bidirectional">(a, w, r, b, n, h, c, p)
    y = Sum(all, last, cell)""",
    a=(4, 3, 3), w=(2, 8, 3), r=(2, 8, 2), b=(2, 16), n=np.array([4, 1, 2], np.int32),
    h=(2, 3, 2), c=(2, 3, 2), p=(2, 6),
)  # fmt: skip
