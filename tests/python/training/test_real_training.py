"""Exports that were made for inference, of architectures that no gradient was written for."""

import numpy as np
import pytest
from onward import training

from models import suite
from support.helpers import load

pytestmark = pytest.mark.full


@pytest.mark.parametrize("name", [*suite.EXTENDED, "whisper-tiny", "t5-small"])
def test_the_loss_falls_as_fast_as_the_gradient_says(name, rng):
    path, batch = suite.model_path(name), suite.example_inputs(name)
    session = load(path)
    output = session.get_outputs()[0].name
    (y,) = session.run([output], batch)
    batch["labels"] = y.std() * rng.standard_normal(y.shape, np.float32)
    del session

    trainer = training.Trainer(path, "mse", training.SGD(0), output=output)
    weights, gradients = trainer.parameters(), trainer.gradients(batch)
    share = 1e-3 * trainer.train_step(batch) / len(weights)
    # Each tensor moves the loss equally, unless that would move the tensor far: the bias of a key
    # has no gradient.
    steps = {}
    for key, g in gradients.items():
        norm = np.linalg.norm(g) + 1e-30
        step = g / norm * min(share / norm, 1e-3 * np.linalg.norm(weights[key]) + 1e-5)
        # This is the step that remains after rounding to float32.
        steps[key] = weights[key] + step - weights[key]
    expected = sum(np.sum(steps[key] * g, dtype=np.float64) for key, g in gradients.items())
    assert expected > 0

    def loss(sign):
        trainer.load_state_dict({key: weights[key] + sign * steps[key] for key in weights}, False)
        return trainer.train_step(batch)

    assert (loss(1) - loss(-1)) / 2 == pytest.approx(expected, rel=0.03)
