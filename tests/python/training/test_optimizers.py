"""Updates against their formulas. with_pytorch/ compares those that PyTorch has too."""

import numpy as np
import onward
import pytest
from onward import training

from support.helpers import parse
from support.training_models import assert_same, linear, rows


def follower(optimizer, w, **settings):
    """A trainer whose gradient is the input "g"."""
    name = "float" if w.dtype == np.float32 else "double"
    graph = f"({name}[5] g) => ({name} loss) {{ p = Mul(w, g) loss = ReduceSum<keepdims = 0>(p) }}"
    return training.Trainer(parse(graph, w=w), "loss", optimizer, trainable="w", **settings)


def adam_step(w, g, m, v, t, optimizer):
    (alpha, beta), lr, decay, eps = (
        optimizer.betas,
        optimizer.lr,
        optimizer.weight_decay,
        optimizer.eps,
    )
    if isinstance(optimizer, training.Adam):
        g, decay = g + decay * w, 0
    m[:], v[:] = alpha * m + (1 - alpha) * g, beta * v + (1 - beta) * g * g
    c1, c2 = (1 - alpha**t, 1 - beta**t) if optimizer.bias_correction else (1, 1)
    u = m / c1 / (np.sqrt(v / c2) + eps) + decay * w
    if isinstance(optimizer, training.Lamb):
        norms = np.linalg.norm(w), np.linalg.norm(u)
        ratio = np.clip(norms[0] / norms[1], optimizer.min_ratio, optimizer.max_ratio)
        return w - lr * (ratio if all(norms) else 1) * u
    if getattr(optimizer, "rule", "") == "huggingface":
        return (w - lr * np.sqrt(c2) / c1 * m / (np.sqrt(v) + eps)) * (1 - lr * decay)
    return w - lr * u


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(
    "optimizer",
    [
        training.Adam(0.02, weight_decay=0.1),
        training.AdamW(0.02, weight_decay=0.3, betas=(0.8, 0.95), eps=1e-2),
        training.AdamW(0.02, bias_correction=False),
        training.AdamW(0.02, weight_decay=0.3, eps=1e-2, rule="huggingface"),
        training.AdamW(0.02, weight_decay=0.3, rule="huggingface", bias_correction=False),
        training.Lamb(0.02, weight_decay=0.1),
        training.Lamb(0.02, bias_correction=True, min_ratio=0.9, max_ratio=1.5),
    ],
    ids=repr,
)
@pytest.mark.parametrize("start", [1, 0])
def test_fifty_steps(optimizer, dtype, tolerance, start, rng):
    w, m, v = start * rng.standard_normal(5).astype(dtype), np.zeros(5), np.zeros(5)
    trainer = follower(optimizer, w)
    for t in range(1, 51):
        g = rng.standard_normal(5).astype(dtype)
        trainer.train_step({"g": g})
        w = adam_step(w.astype(float), g.astype(float), m, v, t, optimizer)
        np.testing.assert_allclose(trainer.parameters()["w"], w, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (training.ConstantSchedule(6, warmup_steps=2), [0, 0.5, 1, 1, 1, 1, 1, 1]),
        (training.LinearSchedule(6, warmup=1 / 3), [0, 0.5, 1, 0.75, 0.5, 0.25, 0, 0]),
        (training.CosineSchedule(3, warmup=0), [1, 0.75, 0.25, 0, 0]),
        (training.CosineSchedule(2, warmup=0, cycles=1), [1, 0, 1]),
        (training.PolynomialSchedule(2, warmup=0, power=2, end_lr=0.2), [1, 0.4, 0.2, 0.2]),
        (training.ConstantSchedule(100), [0, 1]),
    ],
)
def test_schedules(schedule, rates):
    trainer = follower(training.SGD(1), np.zeros(5), schedule=schedule)
    for i, rate in enumerate(rates):
        assert trainer.learning_rate == pytest.approx(rate)
        trainer.train_step({"g": -np.ones(5)})
        assert trainer.parameters()["w"][0] == pytest.approx(sum(rates[: i + 1]))


def test_groups_take_the_first_match(rng):
    groups = [training.Group("b", lr=0.5, weight_decay=0), training.Group("?", momentum=0.9)]
    trainer = training.Trainer(
        linear(rng), "cross_entropy", training.SGD(0.1, weight_decay=0.2, groups=groups)
    )
    batch = rows(rng)
    before, g = trainer.parameters(), trainer.gradients(batch)
    trainer.train_step(batch)
    after = trainer.parameters()
    np.testing.assert_allclose(after["b"], before["b"] - 0.5 * g["b"], atol=1e-6)
    np.testing.assert_allclose(
        after["w"], before["w"] - 0.1 * (g["w"] + 0.2 * before["w"]), atol=1e-6
    )
    assert [name for name in trainer.state_dict() if "momentum" in name] == ["onward/momentum/w"]


@pytest.mark.parametrize(("limit", "moved"), [(None, 3), (10, 3), (1, 0.6)])
def test_clipping(limit, moved):
    trainer = follower(training.SGD(1), np.zeros(5), max_grad_norm=limit)
    trainer.train_step({"g": [-3, 4, 0, 0, 0]})
    assert (trainer.parameters()["w"][0], trainer.grad_norm) == pytest.approx((moved, 5), 1e-5)


def test_accumulation_is_a_larger_batch(rng):
    model, optimizer = linear(rng), training.SGD(0.3, momentum=0.5)
    whole = training.Trainer(model, "cross_entropy", optimizer, max_grad_norm=0.5)
    parts = training.Trainer(
        model, "cross_entropy", optimizer, max_grad_norm=0.5, accumulation_steps=3
    )
    for step in range(3):
        batch, before = rows(rng), parts.parameters()
        whole.train_step(batch)
        for i in range(3):
            assert_same(parts.parameters(), before)
            with pytest.raises(onward.errors.Fail, match="the loss is not finite"):
                parts.train_step(batch | {"x": batch["x"] * np.float32("nan")})
            parts.train_step({name: x[2 * i : 2 * i + 2] for name, x in batch.items()})
        assert (parts.steps, parts.batches) == (step + 1, 3 * step + 3)
        np.testing.assert_allclose(parts.parameters()["w"], whole.parameters()["w"], atol=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_is_near_but_not_equal(precision, rng):
    model, batch = linear(rng), rows(rng, 64)
    exact = training.Trainer(model, "cross_entropy").gradients(batch)["w"]
    trainer = training.Trainer(model, "cross_entropy", precision=precision)
    assert 0 < np.abs(trainer.gradients(batch)["w"] - exact).max() < 0.03 * np.abs(exact).max()
    assert trainer.parameters()["w"].dtype == np.float32


def test_an_overflow_skips_the_step_and_moves_a_dynamic_scale(rng):
    scale = training.DynamicLossScale(initial=2.0**24, window=2, maximum=2.0**30)
    schedule = training.LinearSchedule(100, warmup=0)
    trainer = training.Trainer(
        linear(rng), "l1", precision="fp16", loss_scale=scale, schedule=schedule
    )
    # Each of the three outputs' gradients is a third of the scale, and float16 ends at 65504.
    batch, before = (
        {"x": np.ones((1, 4), np.float32), "labels": np.full((1, 3), 99)},
        trainer.state_dict(),
    )
    for _ in range(7):
        assert np.isfinite(trainer.train_step(batch))
    after = trainer.state_dict()
    assert {name for name in before if np.any(before[name] != after[name])} == {
        "onward/batches", "onward/skipped_steps", "onward/loss_scale"}  # fmt: skip
    assert (trainer.skipped_steps, trainer.loss_scale, trainer.learning_rate) == (7, 2**17, 1e-3)
    trainer.train_step(batch)
    trainer.train_step(batch)
    assert (trainer.steps, trainer.loss_scale) == (2, 2**18)


def test_fixed_and_fed_scales(rng):
    model, batch = linear(rng), rows(rng)
    fixed = training.Trainer(model, "cross_entropy", precision="fp16", loss_scale=128)
    fed = training.Trainer(model, "cross_entropy", precision="fp16")
    fed.train_step(batch, loss_scale=1e30)
    fixed.train_step(batch | {"x": batch["x"] + np.float32(1e6)})
    assert (fed.skipped_steps, fixed.skipped_steps) == (1, 1)
    assert (fed.loss_scale, fixed.loss_scale) == (2**16, 128)
    fixed.train_step(batch)
    fed.train_step(batch, loss_scale=128)
    assert_same(fed.parameters(), fixed.parameters())
