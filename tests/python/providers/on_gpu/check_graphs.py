"""Random graphs, and each gradient rule, give on the device what they do on the CPU.

The CPU takes whatever the device does not, so each test also shows that the device did its share.
They come in parts, which pytest-xdist can spread over the cores.
"""

import os

import numpy as np
import pytest
from conftest import SEED
from on_device import load_on_device, trace_of
from onward import InferenceSession, SessionOptions, training

import onnx
from passes.test_random_graphs import assert_agree
from support.gpus import PROVIDER
from support.gradients import all_cases, assert_near, exact_gradients, inputs_of
from support.helpers import LEVELS, load
from support.random_graphs import RandomGraph

pytestmark = pytest.mark.full

GRAPHS = range(int(os.environ.get("ONWARD_TEST_GRAPHS", 400)))
GRADIENTS = [
    case
    for case in all_cases()
    if not case.body.startswith(("Dropout", "Floor", "Ceil", "Round", "Sign"))
]


def in_parts(name, items, size=20):
    """Each part has at least `size` items, from all over the list."""
    count = max(1, len(items) // size)
    parts = [pytest.param(items[i::count], id=f"part{i}") for i in range(count)]
    return pytest.mark.parametrize(name, parts)


def ran_on_the_device(profiled):
    """Return whether a profiled session or trainer ran a node on the device."""
    return any(node["provider"] == PROVIDER for node in trace_of(profiled))


def assert_most(used):
    assert sum(used) > len(used) / 2, f"only {sum(used)} of {len(used)} ran a node on the device"


@pytest.fixture
def profiling(tmp_path):
    return SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "profile"))


@in_parts("numbers", GRAPHS)
def test_random_graphs(numbers, profiling):
    used = []
    for number in numbers:
        try:
            graph = RandomGraph(f"{SEED}/{number}")
        except ValueError:
            continue
        model = graph.model()
        # A profile waits for each node, which could hide a race, so one session goes without.
        watched = InferenceSession(model.SerializeToString(), profiling, [PROVIDER])
        try:
            expected = load(model, LEVELS[0]).run(None, graph.inputs)
            for session in (load_on_device(model, strict=False), watched):
                assert_agree(graph, expected, session.run(None, graph.inputs))
        except Exception as error:
            raise AssertionError(
                f"graph {SEED}/{number}:\n{onnx.printer.to_text(model)}"
            ) from error
        used.append(ran_on_the_device(watched))
    assert_most(used)


@in_parts("cases", GRADIENTS)
def test_gradients(cases, rng, profiling):
    used = []
    for case in cases:
        inputs, model = inputs_of(case, rng, np.float32), case.model(np.float32)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(inputs[n], n) for n in case.floats
        )
        trainer = training.Trainer(
            model, "loss", trainable=list(case.floats), providers=[PROVIDER], options=profiling
        )
        try:
            found = trainer.gradients({"probe": inputs["probe"]})
            actual = [found.get(name, np.zeros_like(inputs[name])) for name in case.floats]
            assert_near(actual, exact_gradients(case, inputs), 2e-5)
            trainer.train_step({"probe": inputs["probe"]})
        except Exception as error:
            raise AssertionError(case.body) from error
        used.append(ran_on_the_device(trainer))
    assert_most(used)
