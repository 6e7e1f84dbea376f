"""Each layout follows one process on the same whole batches."""

import zlib

import numpy as np
import onward
import pytest
from onward import errors, training
from together import RANKS, assert_near, each_layout, follow, from_all, pair, with_ignored_labels

from support.divided_losses import DIVISIBLE, batch_for_losses, loss_graph
from support.helpers import floats, parse
from support.training_models import assert_same, bert, gpt2, mlp, rows, sentences, stack

MODELS = {"mlp": (mlp, rows), "bert": (bert, sentences), "gpt2": (gpt2, sentences)}


def batches(rng, make, count=20, size=14):
    return [with_ignored_labels(make(rng, size), rng) for _ in range(count)]


@each_layout
@pytest.mark.parametrize("name", MODELS)
def test_weights_under_sgd_and_losses_under_adamw(name, layout, rng):
    model, data = MODELS[name][0](rng), batches(rng, MODELS[name][1])
    spread, alone = trainers = pair(
        layout, model, "cross_entropy", training.SGD(0.05, momentum=0.5)
    )
    start = spread.parameters()
    follow(trainers, data)
    assert_near(spread.state_dict(), alone.state_dict())
    assert max(np.abs(x - start[key]).max() for key, x in spread.parameters().items()) > 1e-2

    optimizer = training.AdamW(1e-3, weight_decay=0.1)
    spread, alone = trainers = pair(layout, model, "cross_entropy", optimizer)
    follow(trainers, data)
    # Each copy of a weight counts in the predictions, tied ones too.
    (logits,) = spread.predict(data[0]).values()
    assert len(set(from_all(zlib.crc32(logits)))) == 1
    alone.load_state_dict(spread.state_dict())
    np.testing.assert_allclose(logits, *alone.predict(data[0]).values(), 0, 1e-4)


@each_layout
def test_lamb_with_clipping_groups_and_accumulation(layout, rng):
    optimizer = training.Lamb(
        0.01, weight_decay=0.1, eps=1e-3, groups=[training.Group("*_b", lr=0.003)]
    )
    settings = {"max_grad_norm": 0.1, "accumulation_steps": 3, "frozen": "places"}
    loss = training.CrossEntropy(class_weights=rng.uniform(0.5, 2, 37))
    spread, alone = trainers = pair(layout, gpt2(rng), loss, optimizer, **settings)
    data = batches(rng, sentences, 11)
    follow(trainers, data[:8])
    assert spread.grad_norm == pytest.approx(alone.grad_norm, rel=1e-4)
    assert spread.grad_norm > 0.1
    assert_near(spread.gradients(spread.parallel.shard(data[0])), alone.gradients(data[0]), 1e-4)
    assert_near(spread.state_dict(), alone.state_dict(), 1e-4)
    follow(trainers, data[8:])
    assert_near(spread.state_dict(), alone.state_dict(), 1e-4)


@each_layout
@pytest.mark.parametrize("size", [1, 3])
def test_batches_that_leave_ranks_without_rows(size, layout, rng):
    spread, alone = trainers = pair(
        layout, mlp(rng, np.float64), "mse", training.SGD(0.1), accumulation_steps=2
    )
    data = [
        {"x": rng.normal(size=(n, 4)), "labels": rng.normal(size=(n, 3))}
        for n in (9, size, size, 8)
    ]
    follow(trainers, data, 1e-12)
    assert_near(spread.state_dict(), alone.state_dict(), 1e-12)
    assert spread.eval_step(spread.parallel.shard(data[1])) == pytest.approx(
        alone.eval_step(data[1])
    )


@pytest.mark.parametrize("layout", ["data", "2 stages"])
@pytest.mark.parametrize("name", ["sum", "scaled sum and mean", "sum over rows", "two counts"])
def test_a_loss_that_is_no_plain_mean(name, layout, rng):
    loss = loss_graph(DIVISIBLE[name])
    spread, alone = trainers = pair(layout, mlp(rng), loss, training.SGD(0.003))
    follow(trainers, [batch_for_losses(rng, count) for count in (11, 3, 8)], 1e-3)
    assert_near(spread.parameters(), alone.parameters())


@each_layout
def test_a_loss_of_the_models_own_that_ignores_labels(layout, rng):
    model = mlp(rng)
    node = "loss = SoftmaxCrossEntropyLoss<ignore_index = -100>(z4, y)"
    model.graph.MergeFrom(parse(f"(int64[n] y) => (float loss) {{ {node} }}").graph)
    spread, alone = pair(
        layout, model, "loss", training.SGD(0.1), extra_outputs=["z4"], recompute=True
    )
    for batch in batches(rng, rows, 3):
        batch["y"] = batch.pop("labels")
        (loss, logits), expected = (
            spread.train_step(spread.parallel.shard(batch)),
            alone.train_step(batch),
        )
        assert loss == pytest.approx(expected[0], rel=1e-5)
        assert_near({"z": logits}, spread.parallel.shard({"z": expected[1]}))
    assert_near(spread.parameters(), alone.parameters())


@each_layout
def test_an_overflow_on_one_rank_is_one_on_all(layout, rng):
    model, (good, bad) = mlp(rng), batches(rng, rows, 2)
    bad["x"][-1] = np.nan
    spread, _ = pair(
        layout,
        model,
        "cross_entropy",
        precision="fp16",
        loss_scale=training.DynamicLossScale(initial=64),
    )
    before = spread.parameters()
    spread.train_step(spread.parallel.shard(bad))
    assert (spread.steps, spread.skipped_steps, spread.loss_scale) == (0, 1, 32)
    assert_same(spread.parameters(), before)
    spread.train_step(spread.parallel.shard(good))
    assert spread.steps == 1

    spread, alone = trainers = pair(layout, model, "cross_entropy", training.SGD(0.1))
    with pytest.raises(errors.Fail, match="the loss is not finite"):
        spread.train_step(spread.parallel.shard(bad))
    follow(trainers, [good])
    assert_near(spread.state_dict(), alone.state_dict())


def test_ranks_start_from_the_first_ones_weights_and_seed():
    parallel = training.Parallel(pipeline_stages=2)
    onward.set_seed(parallel.rank)
    trainer = training.Trainer(mlp(np.random.default_rng(parallel.rank)), "mse", parallel=parallel)
    onward.set_seed(0)
    assert_same(
        trainer.state_dict(), training.Trainer(mlp(np.random.default_rng(0)), "mse").state_dict()
    )


@each_layout
def test_batch_norm_statistics_follow_all_the_rows(layout, rng):
    spread, alone = pair(layout, stack(rng, 4), "cross_entropy", training.SGD(0.1))
    batch = rows(rng, 48)
    spread.train_step(spread.parallel.shard(batch))
    alone.train_step(batch)
    state = spread.state_dict()
    np.testing.assert_allclose(state["mean0"], alone.state_dict()["mean0"], 0, 1e-6)
    assert all(np.abs(state[f"var{i}"] - 1).max() > 0.01 for i in range(4))
    alone.load_state_dict(state)
    assert spread.eval_step(spread.parallel.shard(batch)) == pytest.approx(
        alone.eval_step(batch), rel=1e-5
    )


@pytest.mark.parametrize("stages", [1, 2])
def test_dropout_differs_between_parts_and_matches_its_gradient(stages, rng):
    graph = "(float[n, 64] x) => (float[n, 64] y) { a = Mul(x, v) d = Dropout(a) y = Mul(d, w) }"
    model = parse(graph, v=np.ones(64, "f"), w=np.ones(64, "f"))
    layout = {"cuts": ["d"][: stages - 1], "micro_batches": 2}
    spread, _ = pair(layout, model, "y", training.SGD(1), extra_outputs=["y"])
    _, y = spread.train_step({"x": np.ones((2, 64), "f")})
    masks = np.concatenate(from_all(y.tolist())[::stages])
    assert len(np.unique(masks, axis=0)) == len(masks)
    assert_near(spread.parameters(), dict.fromkeys("vw", (1 - masks.mean(0) / 64).astype("f")))


def test_sharding_divides_the_optimizers_state(rng):
    spread, alone = pair({"shard_optimizer": True}, bert(rng), "cross_entropy")
    shares = (
        np.array(from_all(spread.usage()["optimizer_bytes"])) / alone.usage()["optimizer_bytes"]
    )
    assert shares.sum() == pytest.approx(1)
    assert shares.max() < 1.3 / RANKS


def test_ranks_share_the_cores(rng):
    spread, alone = pair({}, mlp(rng), "mse")
    assert spread.usage()["threads"] == max(1, alone.usage()["threads"] // RANKS)
    spread, _ = pair({}, mlp(rng), "mse", options=onward.SessionOptions(intra_op_num_threads=3))
    assert spread.usage()["threads"] == 3


def test_a_fixed_batch_size_is_that_of_a_micro_batch(rng):
    model = parse(
        "(float[2, 4] x, float k) => (float[2, 3] y) { m = MatMul(x, w) y = Mul(m, k) }",
        w=floats(rng, 4, 3),
    )
    spread, alone = pair({"micro_batches": 3}, model, "cross_entropy")
    batch = rows(rng, 6) | {"k": np.float32(2)}
    parts = [
        {"x": batch["x"][i : i + 2], "labels": batch["labels"][i : i + 2], "k": batch["k"]}
        for i in (0, 2, 4)
    ]
    assert spread.train_step(batch) == pytest.approx(
        np.mean([alone.eval_step(part) for part in parts])
    )
    with pytest.raises(errors.InvalidArgument, match="that many rows for each micro-batch"):
        spread.train_step(parts[0])


@each_layout
def test_an_adapter_trains_as_it_does_alone(layout, rng):
    spread, alone = trainers = pair(layout, gpt2(rng), "next_token", training.SGD(0.1), lora=2)
    alone.load_state_dict(spread.parameters(), strict=False)
    batches = [with_ignored_labels(sentences(rng, 12), rng) for _ in range(3)]
    follow(trainers, [batch | {"attention_mask": np.ones((12, 7), np.int64)} for batch in batches])
    assert_near(spread.parameters(), alone.parameters())
