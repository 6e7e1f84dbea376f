"""A training step stays on the device, and does what it does on the CPU."""

import numpy as np
import onward
import pytest
from on_device import STRICT
from onward import errors, training

from support import small_language_models as small
from support.helpers import assert_close, parse
from support.training_models import assert_same, rows, stack


def trainers(*arguments, **keywords):
    made = []
    for where in (STRICT, {}):
        onward.set_seed(5)
        made.append(training.Trainer(*arguments, **keywords, **where))
    return made


def assert_steps_agree(pair, batches):
    for batch in batches:
        own, expected = (trainer.train_step(batch) for trainer in pair)
        assert own == pytest.approx(expected, rel=1e-4)
    assert_close(*([*trainer.parameters().values()] for trainer in pair), 1e-3)


def test_batch_norm_dropout_and_a_checkpoint(rng, tmp_path):
    pair = trainers(stack(rng), "cross_entropy", training.AdamW(1e-2, eps=1e-3), max_grad_norm=1.0)
    assert_steps_agree(pair, [rows(rng) for _ in range(3)])
    pair[0].save_checkpoint(tmp_path / "run.ckpt")
    pair[1].load_checkpoint(tmp_path / "run.ckpt")
    assert_same(pair[1].state_dict(), pair[0].state_dict())


def test_a_transformer(rng):
    model = small.decoder(small.weights(rng), past=False, positions=False)
    ids = rng.integers(3, small.VOCABULARY, (2, 9))
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids), "labels": np.roll(ids, 1)}
    assert_steps_agree(
        trainers(model, "cross_entropy", training.SGD(0.05), output="logits"), [batch] * 2
    )


def test_a_bad_batch_leaves_the_weights_alone(rng):
    table = rng.standard_normal((5, 3), np.float32)
    model = parse("(int64[n] i) => (float[n, 3] y) { y = Gather(table, i) }", table=table)
    trainer = training.Trainer(model, "cross_entropy", training.SGD(0.1), **STRICT)
    trainer.train_step({"i": [0, 1], "labels": [0, 2]})
    before = trainer.state_dict()
    for batch, message in (({"i": [0, 5]}, "index 5"), ({"labels": [0, 3]}, "label")):
        with pytest.raises(errors.InvalidArgument, match=message):
            trainer.train_step({"i": [0, 1], "labels": [0, 2]} | batch)
        assert_same(trainer.state_dict(), before)
