"""Saving and resuming a run."""

import json
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onward
import pytest
import safetensors.numpy
from onward import training
from onward.errors import Fail, InvalidArgument, NoSuchFile

import onnx
from support.helpers import f32, parse
from support.training_models import assert_holds, assert_same, linear, rows, stack

RUN = """
import os, signal, sys
import numpy as np, onward
from onward import training

folder, kill_at = sys.argv[1], int(sys.argv[2])
onward.set_seed(7)
trainer = training.Trainer(
    f"{folder}/model.onnx", "cross_entropy", training.AdamW(0.01, weight_decay=0.1),
    schedule=training.CosineSchedule(12, warmup_steps=2), accumulation_steps=3, max_grad_norm=1,
    precision="fp16", loss_scale=training.DynamicLossScale(initial=2.0**21, window=2))
if os.path.exists(f"{folder}/run.ckpt"):
    trainer.load_checkpoint(f"{folder}/run.ckpt")
for i in range(trainer.batches, 36):
    rng = np.random.default_rng(i)
    x = rng.standard_normal((8, 4), np.float32)
    trainer.train_step({"x": x, "labels": rng.integers(0, 3, 8)})
    if i % 5 == 0:
        trainer.save_checkpoint(f"{folder}/run.ckpt")
    if i == kill_at:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_ends_bit_identical(rng, tmp_path):
    model = stack(rng, 2)
    noise = onnx.parser.parse_graph(
        "g () => () { noise = RandomNormalLike<seed = 1.0>(x) noisy = Add(x, noise) }"
    )
    model.graph.node[0].input[0] = "noisy"
    model.graph.node.extend(noise.node)
    for name, kills in {"whole": [-1], "broken": [12, 27, -1]}.items():
        (tmp_path / name).mkdir()
        onnx.save(model, tmp_path / name / "model.onnx")
        for kill_at in kills:
            done = subprocess.run([sys.executable, "-c", RUN, tmp_path / name, str(kill_at)])
            assert done.returncode == (-9 if kill_at > 0 else 0)
    assert (tmp_path / "broken/run.ckpt").read_bytes() == (tmp_path / "whole/run.ckpt").read_bytes()
    state = safetensors.numpy.load_file(tmp_path / "whole/run.ckpt")
    assert min(state["onward/steps"], state["onward/skipped_steps"]) > 0


@pytest.fixture
def trainer(rng):
    trainer = training.Trainer(linear(rng), "cross_entropy")
    trainer.train_step(rows(rng))
    return trainer


def test_it_is_a_safetensors_file(trainer, tmp_path):
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert_same(safetensors.numpy.load_file(tmp_path / "a.ckpt"), trainer.state_dict())
    with safetensors.safe_open(tmp_path / "a.ckpt", "numpy") as file:
        assert file.metadata()["version"] == "2"
        assert int(file.metadata()["crc32/b"], 16) == zlib.crc32(trainer.parameters()["b"])
    with pytest.raises(onward.errors.Error, match="missing"):
        trainer.save_checkpoint(tmp_path / "missing" / "a.ckpt")
    assert [path.name for path in tmp_path.iterdir()] == ["a.ckpt"]


def version_1_trainer():
    model = parse(
        "(float[n, 2] x) => (float[n, 2] y) { h = Mul(x, w) y = Dropout(h) }", w=f32([1, 2])
    )
    return training.Trainer(
        model,
        "mse",
        training.AdamW(0.1),
        accumulation_steps=2,
        precision="fp16",
        loss_scale=training.DynamicLossScale(initial=8),
    )


def test_format_version_1_opens_and_goes_on(tmp_path):
    stored = bytes.fromhex(Path(__file__).with_name("checkpoint_1.hex").read_text())
    (tmp_path / "a.ckpt").write_bytes(stored)
    trainer = version_1_trainer()
    trainer.load_checkpoint(tmp_path / "a.ckpt")
    assert_holds(trainer.state_dict(), safetensors.numpy.load(stored))
    trainer.train_step({"x": np.ones((8, 2), "f"), "labels": np.zeros((8, 2))})
    assert (trainer.steps, trainer.batches) == (2, 4)


def test_a_state_dict_is_a_copy_that_can_be_stored(trainer, rng):
    state, batch = pickle.loads(pickle.dumps(trainer.state_dict())), rows(rng)
    trainer.train_step(batch)
    expected = trainer.state_dict()
    trainer.load_state_dict(state)
    state["w"] += 1
    trainer.parameters()["w"][:] = 0
    trainer.train_step(batch)
    assert_same(trainer.state_dict(), expected)
    trainer.load_state_dict({"b": np.ones(3, "f"), "other": np.ones(1)}, strict=False)
    assert_same(trainer.state_dict(), expected | {"b": np.ones(3, "f")})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"w": np.zeros((3, 4), "f")},
            r"'w' to be float32 of shape \[4, 3\], got float32 of shape \[3, 4\]",
        ),
        ({"w": np.zeros((4, 3))}, "'w' to be float32.*got float64"),
        ({"onward/second_moment/w": None}, "'onward/second_moment/w' is missing"),
        ({"extra": np.zeros(1, "f")}, "no tensor 'extra'"),
        ({"onward/steps": np.array(-1)}, "'onward/steps' is out of range"),
        ({"onward/pending_batches": np.array(1)}, "raise 'accumulation_steps'"),
        ({"onward/version": np.array(3)}, "version 3.*use a newer one"),
    ],
)
def test_a_mismatched_state_is_refused(change, message, trainer):
    before = trainer.state_dict()
    state = before | {"b": before["b"] + 1} | change
    with pytest.raises(InvalidArgument, match=message):
        trainer.load_state_dict({name: x for name, x in state.items() if x is not None})
    assert_same(trainer.state_dict(), before)


def test_any_damage_is_refused_or_harmless(trainer, rng, tmp_path):
    path, saved = tmp_path / "a.ckpt", trainer.state_dict()
    trainer.save_checkpoint(path)
    whole = path.read_bytes()
    trainer.train_step(rows(rng))
    current = trainer.state_dict()

    def load(contents):
        path.write_bytes(contents)
        try:
            trainer.load_checkpoint(path)
        except (InvalidArgument, Fail) as error:
            assert_same(trainer.state_dict(), current)
            return str(error)
        assert_same(trainer.state_dict(), saved)
        return trainer.load_state_dict(current)

    for i in range(len(whole)):
        load(whole[:i] + bytes([whole[i] ^ 1 << rng.integers(8)]) + whole[i + 1 :])
        assert "cannot load the checkpoint" in load(whole[:i])
    start = 8 + int.from_bytes(whole[:8], "little")
    at = start + json.loads(whole[8:start])["b"]["data_offsets"][0]
    assert "the tensor 'b' is damaged" in load(whole[:at] + bytes(4) + whole[at + 4 :])
    assert "use a newer one" in load(whole.replace(b'"version":"2"', b'"version":"3"'))
    assert "no checkpoint of Onward's" in load(safetensors.numpy.save(trainer.parameters()))
    assert "not a safetensors file" in load(linear(rng).SerializeToString())
    with pytest.raises(NoSuchFile):
        trainer.load_checkpoint(tmp_path / "b.ckpt")
