"""Random graphs, and each gradient rule, give on the device what they do on the CPU."""

import os

import numpy as np
import pytest
from conftest import SEED
from gpus import PROVIDER
from gradient_cases import CASES
from helpers import LEVELS, load
from on_device import load_on_device
from onward import training
from random_graphs import RandomGraph
from test_gradients import assert_near, exact_gradients, inputs_of
from test_random_graphs import assert_agree

import onnx

pytestmark = pytest.mark.full


def test_random_graphs():
    for number in range(int(os.environ.get("ONWARD_TEST_GRAPHS", 400))):
        try:
            graph = RandomGraph(f"{SEED}/{number}")
        except ValueError:
            continue
        model = graph.model()
        sessions = load(model, LEVELS[0]), load_on_device(model, strict=False)
        try:
            assert_agree(graph, *(session.run(None, graph.inputs) for session in sessions))
        except Exception as error:
            raise AssertionError(
                f"graph {SEED}/{number}:\n{onnx.printer.to_text(model)}"
            ) from error


def test_gradients(rng):
    for case in CASES:
        if case.body.startswith(("Dropout", "Floor", "Ceil", "Round", "Sign")):
            continue
        inputs, model = inputs_of(case, rng, np.float32), case.model(np.float32)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(inputs[n], n) for n in case.floats
        )
        trainer = training.Trainer(model, "loss", trainable=list(case.floats), providers=[PROVIDER])
        try:
            found = trainer.gradients({"probe": inputs["probe"]})
            actual = [found.get(name, np.zeros_like(inputs[name])) for name in case.floats]
            assert_near(actual, exact_gradients(case, inputs), 2e-5)
        except Exception as error:
            raise AssertionError(case.body) from error
