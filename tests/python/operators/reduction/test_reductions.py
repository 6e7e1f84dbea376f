"""Reductions, against Python's exact integers."""

import numpy as np
import pytest

from support.helpers import (
    load,
    parse,
)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)])
def test_a_mean_of_integers_is_exact(rng, dtype, axes):
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, 4, 5), dtype)
    model = parse(f"({dtype}[3, 4, 5] x) => ({dtype}[] y) {{ y = ReduceMean(x, a) }}", 18, a=axes)
    (y,) = load(model).run(None, {"x": x})
    sums = x.astype(object).sum(axes, keepdims=True)
    assert y.tolist() == (np.sign(sums) * (abs(sums) // (x.size // y.size))).tolist()
