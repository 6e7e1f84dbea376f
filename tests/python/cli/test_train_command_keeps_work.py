"""`onward train` loses no earlier run, and no part of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onward
import pytest
import safetensors.numpy
from onward import training
from onward._cli import main

import onnx
from support.helpers import f32, floats, parse
from support.training_models import stack

COMMAND = ["train", "m.onnx", "data.npz", "--seed", "1"]
EPOCH = 6
"""An epoch has this many batches."""


@pytest.fixture(autouse=True)
def arrays(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(stack(rng), "m.onnx")
    x = floats(rng, 200, 4)
    np.savez("data.npz", x=x, labels=x[:, :3].argmax(axis=1))
    return dict(np.load("data.npz"))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def batches_in(checkpoint):
    return safetensors.numpy.load_file(checkpoint)["onward/batches"]


def after_batch(monkeypatch, number, action):
    step = training.Trainer.train_step

    def patched(trainer, batch):
        loss = step(trainer, batch)
        if trainer.batches == number:
            action()
        return loss

    monkeypatch.setattr(training.Trainer, "train_step", patched)


@pytest.mark.parametrize("name", ["m.tuned.onnx", "m.tuned.ckpt", "log"])
def test_an_earlier_runs_file_is_replaced_only_on_request(name, capsys):
    Path(name).write_text("earlier work")
    before = contents()
    assert main([*COMMAND, "--log", "log"]) == 1
    assert f"'{name}' exists" in capsys.readouterr().err
    assert contents() == before
    assert main([*COMMAND, "--log", "log", "--overwrite"]) == 0
    assert Path(name).read_bytes() != before[name]


def test_a_resumed_run_does_not_take_another_runs_checkpoint(capsys):
    assert main([*COMMAND, "-o", "a.onnx"]) == main([*COMMAND, "-o", "b.onnx"]) == 0
    assert main([*COMMAND, "--epochs", "2", "--resume", "a.ckpt", "--checkpoint", "b.ckpt"]) == 1
    assert "'b.ckpt' exists" in capsys.readouterr().err


def test_outputs_with_dots_have_their_own_checkpoints():
    for name in ("lr0.1", "lr0.01", "lr0.onnx"):
        assert main([*COMMAND, "-o", name]) == 0
    assert main([*COMMAND, "-o", "lr0.1", "--epochs", "2", "--resume"]) == 0
    assert main([*COMMAND, "-o", "lr0.5", "--epochs", "2", "--resume"]) == 1
    assert [batches_in(f"{name}.ckpt") / EPOCH for name in ("lr0.1", "lr0.01", "lr0")] == [2, 1, 1]


def test_a_run_without_a_record_resumes_from_its_shorter_name():
    """The first release kept no record of the run, and saved that of "lr0.1" as "lr0.ckpt"."""
    assert main([*COMMAND, "--epochs", "2", "-o", "whole.onnx"]) == 0
    assert main([*COMMAND, "-o", "half.onnx"]) == 0
    trainer = training.Trainer("m.onnx", "cross_entropy")
    trainer.load_checkpoint("half.ckpt")
    trainer.save_checkpoint("lr0.ckpt")
    assert main([*COMMAND, "--batch-size", "100", "-o", "lr0.1", "--resume"]) == 1
    assert main([*COMMAND, "--epochs", "2", "-o", "lr0.1", "--resume"]) == 0
    assert Path("lr0.1").read_bytes() == Path("whole.onnx").read_bytes()


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ("data.npz", ["--batch-size", "128"], "--batch-size 32, not 128"),
        ("data.npz", ["--validation", "0.5"], "held out 20 rows, not 100"),
        ("data.npz", ["--accumulation-steps", "2"], "--accumulation-steps 1, not 2"),
        ("data.npz", ["--epochs", "1"], "has had 12 batches, and this run has only 6"),
        ("reversed.npz", [], "other data"),
    ],
)
def test_a_resumed_run_must_deal_the_same_batches(data, flags, message, arrays, capsys):
    np.savez("reversed.npz", **{name: x[::-1] for name, x in arrays.items()})
    assert main([*COMMAND, "--epochs", "2", "--log", "log"]) == 0
    before = contents()
    assert main(["train", "m.onnx", data, "--epochs", "3", "--log", "log", "--resume", *flags]) == 1
    assert message in capsys.readouterr().err
    assert contents() == before


def test_a_resumed_run_keeps_its_seed_and_says_when_it_is_done(arrays, capsys):
    np.savez_compressed("moved.npz", **arrays)
    assert main([*COMMAND, "--epochs", "2", "-o", "whole.onnx"]) == main(COMMAND) == 0
    again = ["train", "m.onnx", "moved.npz", "--epochs", "2", "--resume"]
    for flags, message in (
        (["--seed", "2"], "the seed that it began with"),
        ([], "had all its 12"),
    ):
        assert main([*again, *flags]) == 0
        assert message in capsys.readouterr().err
        assert Path("m.tuned.onnx").read_bytes() == Path("whole.onnx").read_bytes()


@pytest.mark.parametrize(
    ("loss", "name", "value", "message"),
    [
        ("cross_entropy", "labels", 3, "got 3"),
        ("cross_entropy", "labels", -1, "got -1"),
        ("cross_entropy", "labels", 0.5, "has 0.5"),
        ("cross_entropy", "x", np.nan, "infinity in 'x'"),
        ("cross_entropy", "x", 1e300, "infinity in 'x'"),
        ("bce_with_logits", "labels", 255, "from 0 to 1, got 255"),
        ("mse", "labels", -np.inf, "infinity in 'labels'"),
    ],
)
def test_a_bad_row_is_named_before_the_first_step(loss, name, value, message, arrays, capsys):
    if loss == "cross_entropy":
        arrays["labels"][7] = -100
    else:
        arrays["labels"] = np.eye(3)[arrays["labels"]]
    arrays[name] = arrays[name].astype(float)
    arrays[name][(137, 1)[: arrays[name].ndim]] = value
    np.savez("data.npz", **arrays)
    assert main([*COMMAND, "--loss", loss, "--log", "log"]) == 1
    error = capsys.readouterr().err
    assert "row 137" in error
    assert message in error
    assert sorted(contents()) == ["data.npz", "m.onnx"]


def test_the_model_decides_what_is_bad(arrays, rng, capsys):
    graph = """(float[n, 4] x, int64[n] ids) => (float[n, 3] y) { gap = IsNaN(x)
        known = Where(gap, zero, x) e = Gather(table, ids) h = Add(known, e) y = MatMul(h, w) }"""
    weights = {"zero": f32(0), "table": floats(rng, 9, 4), "w": floats(rng, 4, 3)}
    onnx.save(parse(graph, **weights), "m.onnx")
    arrays["x"][5] = np.nan
    np.savez("data.npz", **arrays, ids=np.arange(200) % 9)
    assert main(COMMAND) == 0
    np.savez("data.npz", **arrays, ids=np.where(np.arange(200) == 42, 9, 1))
    assert main([*COMMAND, "--overwrite"]) == 1
    assert "row 42 of 'data.npz'" in capsys.readouterr().err


def fail():
    raise onward.errors.Fail("the loss is not finite")


def lose_the_log():
    Path("log").unlink()
    Path("log").mkdir()


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (fail, 1),
        (lose_the_log, 1),
        (lambda: [signal.raise_signal(signal.SIGHUP) for _ in "12"], 130),
    ],
    ids=["failure", "log", "SIGHUP"],
)
def test_whatever_ends_a_run_it_is_saved(action, status, monkeypatch):
    assert main([*COMMAND, "--epochs", "2", "-o", "whole.onnx"]) == 0
    earlier = signal.signal(signal.SIGHUP, lambda *_: pytest.fail("SIGHUP would have killed it"))
    try:
        with monkeypatch.context() as patch:
            after_batch(patch, 4, action)
            assert main([*COMMAND, "--epochs", "2", "--log", "log"]) == status
    finally:
        signal.signal(signal.SIGHUP, earlier)
    assert batches_in("m.tuned.ckpt") == 4
    assert main([*COMMAND, "--epochs", "2", "--resume"]) == 0
    assert Path("m.tuned.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_under_nohup_a_hangup_changes_nothing(monkeypatch):
    after_batch(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGHUP))
    earlier = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert main(COMMAND) == 0
    finally:
        signal.signal(signal.SIGHUP, earlier)


def test_it_saves_before_it_validates(monkeypatch):
    seen = []
    monkeypatch.setattr(
        training.Trainer, "eval_step", lambda *_: seen.append(batches_in("m.tuned.ckpt")) or 0.0
    )
    assert main(COMMAND) == 0
    assert seen == [EPOCH]


@pytest.mark.parametrize("open_pair", [os.pipe, os.openpty])
def test_a_pipe_or_a_terminal_that_is_closed(open_pair):
    ours, theirs = open_pair()
    command = [sys.executable, "-m", "onward", *COMMAND, "--epochs", "1000000", "--log", "log"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        printed = b""
        while b"loss" not in printed:
            printed += os.read(ours, 1000)
        os.close(ours)
    assert process.returncode > 0
    last = json.loads(Path("log").read_text().splitlines()[-1])
    assert batches_in("m.tuned.ckpt") == last["batch"]


@pytest.mark.parametrize(
    "flags", [["--log", "m.onnx/log"], ["--export-stages", "m.onnx/stages"], ["-o", "n" * 300]]
)
def test_a_file_that_cannot_be_written_is_found_at_the_start(flags, capsys):
    assert main([*COMMAND, *flags]) == 1
    assert "onward: error: cannot" in capsys.readouterr().err
    assert sorted(contents()) == ["data.npz", "m.onnx"]
