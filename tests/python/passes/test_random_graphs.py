"""Optimized and plain runs of random graphs agree. ONWARD_TEST_GRAPHS says how many to try."""

import collections
import os

import numpy as np
from conftest import SEED

import onnx
from support.helpers import LEVELS, launched, load
from support.random_graphs import RandomGraph

TOLERANCES = {2: 2e-2, 4: 2e-4, 8: 1e-9}
"""This maps the bytes in a float to a tolerance, as a share of the largest value."""


def assert_agree(graph, plain, optimized):
    for value, expected, actual in zip(graph.outputs, plain, optimized, strict=True):
        assert actual.shape == expected.shape == value.shape
        assert actual.dtype == expected.dtype
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        tolerance = TOLERANCES[graph.dtype.itemsize] * scale if actual.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), rtol=0, atol=tolerance
        )


def check_graph(graph):
    model = graph.model()
    sessions = [load(model, level, intra_op_num_threads=1) for level in LEVELS]
    assert_agree(graph, *(session.run(None, graph.inputs) for session in sessions))
    return launched(sessions[1], graph.inputs)


def test_optimization_changes_no_result():
    wanted = int(os.environ.get("ONWARD_TEST_GRAPHS", 2000))
    seen, tried = collections.Counter(), 0
    while seen["graphs"] < wanted:
        tried += 1
        try:
            graph = RandomGraph(f"{SEED}/{tried}")
        except ValueError:
            continue
        try:
            seen.update(["graphs", *check_graph(graph)])
        except Exception as error:
            text = onnx.printer.to_text(graph.model())
            raise AssertionError(f"graph {SEED}/{tried}:\n{text}") from error
    # A generator whose graphs never fused would prove nothing.
    fused = (
        "Attention",
        "Conv",
        "FusedChain",
        "Gelu",
        "IntegerConv",
        "LayerNormalization",
        "Linear",
        "RMSNormalization",
        "Separable",
        "Swish",
    )
    assert all(seen[op] > wanted / 1000 for op in fused), seen
