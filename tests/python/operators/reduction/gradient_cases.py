"""Gradient cases for reductions and running totals."""

import numpy as np

from support.gradients import between, case, with_zeros

for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
    a = between(0.5, 2, 2, 3, 4)
    case(f"Reduce{op}<keepdims = 0>(a, axes)", a=a, axes=[-1, 0])
    case(f"Reduce{op}(a)", a=a)
case("ReduceMean<noop_with_empty_axes = 1>(a)", a=(2, 3))
case("ReduceProd(a, axes)", a=with_zeros(3, 4), axes=[1])
for flags in ("exclusive = 0", "exclusive = 1, reverse = 1"):
    case(f"CumSum<{flags}>(a, axis)", a=(3, 4), axis=np.array(1))
    case(f"CumProd<{flags}>(a, axis)", 26, a=with_zeros(3, 4), axis=np.array(1))
case("LogCumSumExp<axis = 1>(a)", 29, a=(3, 4))
