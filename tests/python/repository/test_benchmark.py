"""The benchmark's sweep is whole and right, and its model of many cores adds up."""

import pytest
import sweep
from onward import _core

from harness.scaling_model import HOP_SECONDS, loop_seconds, modelled_seconds
from measures.operators import agree, open_sessions
from support.container_nodes import assert_same
from support.helpers import load


def test_the_sweep_has_every_operator():
    public = {name for name in _core.operators() if not name.startswith("onward.")}
    timed = set().union(*(case.operators() for case in sweep.cases()))
    assert public - timed == set(sweep.UNTIMED)


@pytest.mark.parametrize("family", sweep.FAMILIES, ids=lambda family: family.__name__)
def test_the_sweep_agrees_with_onnxruntime_on_any_number_of_threads(family):
    wrong = []
    for case in family.cases():
        model, feeds = case.build()
        ours, *theirs = (each.run(None, feeds) for each in open_sessions(model, 1).values())
        wrong += [str(case) for results in theirs if not agree(case, ours, results)]
        if case.tolerance is not None:
            assert_same(load(model, intra_op_num_threads=5).run(None, feeds), ours, tolerance=0)
    assert wrong == []


def test_a_modelled_loop_ends_with_its_last_task():
    assert loop_seconds(2, [1, 1, 1, 1]) == 2 + 2 * HOP_SECONDS
    assert loop_seconds(2, [3, 1, 1, 1]) == 3 + 2 * HOP_SECONDS
    assert loop_seconds(4, [1] * 5) == 2 + 4 * HOP_SECONDS


def test_what_lies_between_the_loops_is_not_shared():
    traces = [(5 + extra, [(2, [1 + extra, 1])]) for extra in (0, 9, 0)]
    assert modelled_seconds(traces) == pytest.approx(4 + 2 * HOP_SECONDS)
