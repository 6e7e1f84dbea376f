"""Checkpoints, and the errors that all ranks get together."""

import os
from pathlib import Path

import pytest
from onward import errors, training
from together import LAYOUTS, RANKS, assert_near, each_layout, follow, from_all, pair

import onnx
from support.helpers import floats
from support.training_models import assert_same, gpt2, mlp, rows, sentences
from training.test_tied_weights import BATCH, HEAD, language_model

IS_LAST = training.Parallel().rank == RANKS - 1


@pytest.fixture
def folder(tmp_path):
    return Path(from_all(str(tmp_path))[0])


@each_layout
def test_a_checkpoint_loads_under_every_layout(layout, rng, folder):
    arguments = gpt2(rng), "cross_entropy", training.AdamW(0.01, eps=1e-3)
    data = [sentences(rng, 8) for _ in range(5)]
    saver, _ = trainers = pair(layout, *arguments, accumulation_steps=2)
    follow(trainers, data[:3])
    saver.save_checkpoint(folder / "run.ckpt")
    state = saver.state_dict()
    assert os.listdir(folder) == ["run.ckpt"]
    for other in LAYOUTS:
        spread, alone = trainers = pair(other, *arguments, accumulation_steps=2)
        alone.load_checkpoint(folder / "run.ckpt")
        spread.load_checkpoint(folder / "run.ckpt")
        assert_same(alone.state_dict(), state)
        assert_same(spread.state_dict(), state)
        follow(trainers, data[3:])
        assert_near(spread.state_dict(), alone.state_dict())


@pytest.mark.parametrize("layout", ["sharded", "2 stages"])
def test_a_tied_weight_is_parted_on_all_ranks(layout, rng):
    spread, alone = trainers = pair(layout, language_model(floats(rng, 5, 4)), "cross_entropy")
    follow(trainers, [BATCH] * 2)
    head = {HEAD: floats(rng, 4, 5)}
    for trainer in trainers:
        trainer.load_state_dict(head, strict=False)
    follow(trainers, [BATCH] * 2)
    assert_near(spread.state_dict(), alone.state_dict())


@each_layout
def test_an_export_has_all_the_weights(layout, rng, folder):
    spread, _ = pair(layout, mlp(rng), "cross_entropy")
    spread.train_step(spread.parallel.shard(rows(rng, 8)))
    spread.export(folder / "tuned.onnx")
    stored = onnx.load(folder / "tuned.onnx").graph.initializer
    assert_same({x.name: onnx.numpy_helper.to_array(x) for x in stored}, spread.parameters())


def test_errors_that_leave_the_job_whole(rng, folder):
    spread, alone = trainers = pair(
        "2 stages, sharded", mlp(rng), "cross_entropy", training.SGD(0.1)
    )
    with pytest.raises(errors.Error, match="missing"):
        spread.save_checkpoint(folder / "missing" / "run.ckpt")
    with pytest.raises(errors.NoSuchFile, match=r"none\.ckpt"):
        spread.load_checkpoint(folder / "none.ckpt")
    with pytest.raises(errors.InvalidArgument, match="'w0' to be float32 of shape"):
        spread.load_state_dict(alone.state_dict() | {"w0": alone.parameters()["w1"]})
    batch = rows(rng)
    with pytest.raises(errors.InvalidArgument, match="'x'"):
        spread.train_step(batch | {"x": batch["x"][:, :3]} if IS_LAST else batch)
    with pytest.raises(
        errors.Fail, match=r"is in (train|eval)_step.*, but rank \d is in (eval|train)_step"
    ):
        (spread.eval_step if IS_LAST else spread.train_step)(batch)
    follow(trainers, [batch])
    assert_near(spread.state_dict(), alone.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"optimizer": training.AdamW(0.5)},
            f"'optimizer/lr': rank 0 has none, and rank {RANKS - 1} has 0.5",
        ),
        ({"parallel": training.Parallel(shard_optimizer=True)}, "'parallel/shard_optimizer'"),
        ({"max_grad_norm": 1}, "'max_grad_norm': rank 0 has none"),
        ("weight", "the weight 'b0': rank 0 has float32 of shape"),
        ("node", "the model's nodes"),
    ],
)
def test_ranks_that_disagree_are_told_at_the_start(change, message, rng):
    model = mlp(rng)
    settings = {"optimizer": training.AdamW(), "parallel": training.Parallel()}
    if IS_LAST and change == "weight":
        model.graph.initializer[1].dims.insert(0, 1)
    elif IS_LAST and change == "node":
        model.graph.node[2].op_type = "Sigmoid"
    elif IS_LAST:
        settings |= change
    with pytest.raises(errors.InvalidArgument, match=f"the ranks disagree on .*{message}"):
        training.Trainer(model, "mse", **settings)
