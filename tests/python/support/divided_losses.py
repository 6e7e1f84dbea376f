"""Losses of a model's output y and of labels, as graphs, for tests that divide a batch."""

import numpy as np

from support.helpers import f32, floats, parse

_SQUARES = "d = Sub(y, goal) e = Mul(d, d)"
_MASKED = f"{_SQUARES} m = Mul(e, mask) s = ReduceSum<keepdims = 0>(m)"
_ROWS = "shape = Shape(y) size = Gather(shape, zero) n = Cast<to = 1>(size)"

DIVISIBLE = {
    "sum": f"{_SQUARES} loss = ReduceSum(e)",
    "sum of squares": "d = Sub(y, goal) loss = ReduceSumSquare(d)",
    "dot product": 'loss = Einsum<equation = "ij,ij->">(y, goal)',
    "summed cross entropy": 'loss = SoftmaxCrossEntropyLoss<reduction = "sum">(y, classes)',
    "sum of rows' means": f"{_SQUARES} r = ReduceMean(e, across) loss = ReduceSum(r)",
    "mean of rows' sums": f"{_SQUARES} r = ReduceSum(e, across) loss = ReduceMean(r)",
    "mean of columns' sums": f"{_SQUARES} loss = ReduceSum(e, down)",
    "sum of columns' means": f"{_SQUARES} r = ReduceMean(e, down) loss = ReduceSum(r)",
    "rows on the second axis": f"""{_SQUARES} t = Transpose(e) r = ReduceSum(t, down)
        loss = ReduceMean(r)""",
    "scaled sum and mean": f"""{_SQUARES} s = ReduceSum<keepdims = 0>(e) h = Div(s, two)
        a = Abs(d) m = ReduceMean<keepdims = 0>(a) loss = Sum(h, m, two)""",
    "sum over rows": f"{_SQUARES} {_ROWS} s = ReduceSum(e) loss = Div(s, n)",
    "sum of shares": f"{_SQUARES} {_ROWS} s = Div(e, n) loss = ReduceSum(s)",
    "sum over columns": f"""{_SQUARES} shape = Shape(y) size = Gather(shape, across)
        k = Cast<to = 1>(size) s = ReduceSum(e) loss = Div(s, k)""",
    "columns of an unknown rank": f"""{_SQUARES} u = Squeeze(e) shape = Shape(u)
        size = Gather(shape, across) k = Cast<to = 1>(size) s = Div(u, k) loss = ReduceSum(s)""",
    "normalized weights": f"""{_SQUARES} c = ReduceSum(mask) w = Div(mask, c) m = Mul(e, w)
        loss = ReduceSum(m)""",
    "ratio of means": f"""{_SQUARES} m = Mul(e, mask) s = ReduceMean(m) c = ReduceMean(mask)
        loss = Div(s, c)""",
    "two counts": f"""{_MASKED} c = ReduceSum<keepdims = 0>(mask) k = Add(c, two) a = Div(s, k)
        b = SoftmaxCrossEntropyLoss<ignore_index = 0>(y, classes) loss = Add(a, b)""",
}

INDIVISIBLE = {
    "Sqrt": f"{_SQUARES} m = ReduceMean(e) [culprit] loss = Sqrt(m)",
    "ReduceMax": f"{_SQUARES} [culprit] loss = ReduceMax(e)",
    "Div": f"{_MASKED} t = ReduceSum<keepdims = 0>(e) [culprit] loss = Div(s, t)",
    "ReduceSum": f"{_SQUARES} [culprit] t = ReduceSum(e) s = Div(e, t) loss = ReduceMean(s)",
    "ReduceMean": f"""{_SQUARES} is = Cast<to = 9>(classes) chosen = Compress<axis = 0>(e, is)
        [culprit] loss = ReduceMean(chosen)""",
}


def loss_graph(nodes):
    inputs = "float[n, 3] z4, float[n, 3] goal, float[n, 3] mask, int64[n] classes"
    graph = f"({inputs}) => (float[] loss) {{ y = Identity(z4) {nodes} }}"
    return parse(graph, 18, zero=0, down=[0], across=[1], two=f32(2))


def batch_for_losses(rng, count=11):
    """The first rows have the least of the mask, so that no two parts count as much."""
    mask = rng.random((count, 3)) < np.linspace(0.1, 1, count)[:, None]
    return {
        "x": floats(rng, count, 4),
        "goal": floats(rng, count, 3),
        "mask": mask.astype("f"),
        "classes": np.sort(np.arange(count) % 3),
    }
