"""`onward train`, and the examples that train."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onward import training
from onward._cli import main

import onnx
from support.helpers import assert_close, run_onnxruntime
from support.paths import ROOT
from support.training_models import stack

EXAMPLES = ROOT / "examples"
COMMAND = ["train", "m.onnx", "data.npz", "--epochs", "4", "--lr", "0.02", "--seed", "1"]


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(stack(rng), "m.onnx")
    x = rng.standard_normal((500, 4))
    np.savez("data.npz", features=x, y=x[:, :3].argmax(axis=1).astype(np.uint8))


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_it_trains_logs_and_plots(capsys):
    assert (
        main(
            [*COMMAND, "--validation", "0.2", "--log", "log.jsonl", "--plot", "loss.png", "--json"]
        )
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert (summary["steps"], summary["output"]) == (4 * 13, "m.tuned.onnx")
    assert summary["validation_accuracy"] > 0.75
    log = records("log.jsonl")
    assert [r["step"] for r in log if "loss" in r] == list(range(1, 53))
    assert [r["epoch"] for r in log if "validation_loss" in r] == [1, 2, 3, 4]
    assert Path("loss.png").read_bytes().startswith(b"\x89PNG")
    (y,) = run_onnxruntime("m.tuned.onnx", {"x": np.eye(3, 4, dtype="f")})
    assert y.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("batch", [20, 30])
def test_ctrl_c_saves_and_the_resumed_run_ends_the_same(stop, batch, monkeypatch, capsys):
    flags = ["--schedule", "cosine", "--accumulation-steps", "3"]
    assert main([*COMMAND, *flags, "-o", "whole.onnx", "--log", "whole.jsonl"]) == 0
    step = training.Trainer.train_step

    def interrupted(trainer, given):
        loss = step(trainer, given)
        if trainer.batches == batch:
            signal.raise_signal(stop)
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(training.Trainer, "train_step", interrupted)
        assert main([*COMMAND, *flags, "--log", "log.jsonl"]) == 130
    assert f"after batch {batch}, and saved 'm.tuned.ckpt'" in capsys.readouterr().err
    with Path("log.jsonl").open("a") as log:
        log.write('{"epoch": 2, "batch": 99}\n{"ep')
    assert main([*COMMAND[:-2], *flags, "--log", "log.jsonl", "--resume"]) == 0
    assert Path("m.tuned.onnx").read_bytes() == Path("whole.onnx").read_bytes()
    assert [r.get("loss") for r in records("log.jsonl")] == [
        r.get("loss") for r in records("whole.jsonl")
    ]


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"x": np.zeros((5, 4)), "labels": [0] * 4}, [], "one number of rows"),
        ({"x": np.zeros((5, 4)), "labels": [0.5] * 5}, [], "'labels' to hold whole numbers"),
        ({"x": np.zeros((5, 4)), "classes": [0] * 5}, [], "expected arrays named"),
        ({"x": np.zeros((5, 4))}, [], "required inputs are missing: 'labels'"),
        (None, ["--resume"], "m.tuned.ckpt"),
        (None, ["--frozen", "nothing"], "matches none"),
        (None, ["--plot", "a.gif"], "png, svg, pdf"),
        (None, ["-o", "missing/a.onnx"], "a folder that exists"),
        (None, ["--log", "data.npz"], "would be overwritten"),
        (None, ["--accumulation-steps", "999"], "too few for one update"),
    ],
)
def test_mistakes_are_named(arrays, flags, message, capsys):
    if arrays:
        np.savez("data.npz", **arrays)
    assert main([*COMMAND, *flags]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "m.onnx"]


def accuracies(example):
    printed = subprocess.check_output([sys.executable, EXAMPLES / example], text=True)
    return [float(number) for number in re.findall(r"accuracy ([\d.]+)%", printed)]


@pytest.mark.full
def test_a_cnn_learns_fashion_mnist():
    assert accuracies("train_fashion_mnist.py")[-1] >= 90


@pytest.mark.full
def test_the_published_minilm_learns_topics():
    before, *_, after = accuracies("fine_tune_minilm.py")
    assert before < 40 < 70 < after
    batch = dict(np.load("fortunes-held-out.npz"))
    logits, _ = batch.pop("logits"), batch.pop("labels")
    assert_close(run_onnxruntime("fortunes.onnx", batch), [logits], 1e-4)
