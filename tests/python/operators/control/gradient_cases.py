"""Gradient cases for If, Loop and Scan."""

import numpy as np

from support.gradients import case

for sign in (1.0, -1.0):
    case(
        """s = Neg(sign) c = Greater(sign, s)
        y = If(c) <then_branch = t () => ({T}[] p) { p = Mul(a, b) },
                   else_branch = e () => ({T}[] q) { q = Tanh(a) }>""",
        a=(2, 3), b=(3,), sign=np.array(sign),
    )  # fmt: skip
for trips in (3, 0):
    case(
        """y = Loop(trips, , a) <body = step (int64 i, bool go, {T}[] h) => (bool on, {T}[] next) {
            on = Identity(go) m = MatMul(h, w) row = Gather(b, i) s = Add(m, row)
            next = Tanh(s) }>""",
        trips=np.array(trips), a=(2, 3), w=(3, 3), b=(4, 3),
    )  # fmt: skip
case(
    """last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        body = step ({T}[] h, {T}[] x) => ({T}[] next, {T}[] out) {
            m = Mul(h, x) next = Sin(m) out = Add(next, h) }>(h0, a)
    y = Add(all, last)""",
    h0=(3,), a=(3, 4),
)  # fmt: skip
