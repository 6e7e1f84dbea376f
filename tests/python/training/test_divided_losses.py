"""Micro-batches give the whole batch's loss, whatever its reduction, or the loss is refused."""

import numpy as np
import pytest
from onward import errors, training

from support.divided_losses import DIVISIBLE, INDIVISIBLE, batch_for_losses, loss_graph
from support.helpers import assert_close, f32, floats, parse, run_onnxruntime
from support.training_models import mlp

THIRDS = training.Parallel(micro_batches=3)


@pytest.mark.parametrize("name", DIVISIBLE)
def test_the_parts_add_up(name, rng):
    model, loss, batch = mlp(rng), loss_graph(DIVISIBLE[name]), batch_for_losses(rng)
    parts, whole = (training.Trainer(model, loss, parallel=each) for each in (THIRDS, None))
    assert_close(*(list(each.gradients(batch).values()) for each in (parts, whole)), 1e-4)
    labels = {name: x for name, x in batch.items() if name != "x"}
    (y,) = run_onnxruntime(model, {"x": batch["x"]})
    expected = run_onnxruntime(loss, labels | {"z4": y})[0].mean()
    assert parts.eval_step(batch) == pytest.approx(expected, 1e-4)
    assert parts.train_step(batch) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("op", INDIVISIBLE)
def test_a_loss_that_needs_the_whole_batch_is_refused(op, rng):
    with pytest.raises(errors.NotImplemented, match=f"{op} node 'culprit' needs the whole batch"):
        training.Trainer(mlp(rng), loss_graph(INDIVISIBLE[op]), parallel=THIRDS)


@pytest.mark.parametrize(("ending", "divisor"), [("Identity(s)", 1), ("Div(s, rows)", 12)])
def test_a_model_of_a_fixed_batch_size(ending, divisor, rng):
    graph = f"""(float[4, 3] x) => (float loss) {{ h = Mul(x, w) s = ReduceSum<keepdims = 0>(h)
        m = {ending} penalty = ReduceSumSquare<keepdims = 0>(w) loss = Add(m, penalty) }}"""
    w, x = floats(rng, 3), floats(rng, 12, 3)
    trainer = training.Trainer(parse(graph, w=w, rows=f32(4)), "loss", parallel=THIRDS)
    assert_close([trainer.gradients({"x": x})["w"]], [np.sum(x, axis=0) / divisor + 2 * w])
