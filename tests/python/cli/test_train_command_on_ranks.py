"""`onward train` under mpiexec."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from onward._cli import main

import onnx
from support.ranks import HANG_SECONDS, MPIEXEC, run_job
from support.training_models import mlp

FLAGS = ["train", "m.onnx", "data.npz", "--optimizer", "sgd", "--lr", "0.1", "--seed", "1"]
ONWARD = [sys.executable, "-m", "onward"]


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(mlp(rng), "m.onnx")
    x = rng.standard_normal((108, 4))  # The last batch of an epoch has one row.
    np.savez("data.npz", x=x, y=x[:, :3].argmax(axis=1))


def assert_same_weights(path, other):
    for a, b in zip(*(onnx.load(each).graph.initializer for each in (path, other)), strict=True):
        np.testing.assert_allclose(*map(onnx.numpy_helper.to_array, (a, b)), 0, 1e-5)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [(3, []), (4, ["--cut", "h2", "--micro-batches", "3", "--shard-optimizer"])],
)
def test_it_does_what_one_process_does(ranks, flags, capsys):
    assert main([*FLAGS, "--epochs", "3", "-o", "alone.onnx", "--json"]) == 0
    expected = json.loads(capsys.readouterr().out)
    files = ["--log", "log.jsonl", "--trace", "trace.json", "--export-stages", "stages"]
    status, output = run_job(
        "-n", ranks, *ONWARD, *FLAGS, "--epochs", "3", *flags, *files, "--json"
    )
    assert status == 0, output
    summary = json.loads(output)
    for key in ("steps", "loss", "validation_loss", "validation_accuracy"):
        assert summary[key] == pytest.approx(expected[key], abs=1e-5)
    assert_same_weights("m.tuned.onnx", "alone.onnx")
    assert len(Path("log.jsonl").read_text().splitlines()) == 12 + 3
    assert {event["pid"] for event in json.loads(Path("trace.json").read_text())} == {*range(ranks)}
    assert len(list(Path("stages").iterdir())) == (2 if flags else 1)


@contextlib.contextmanager
def endless_job(log, *flags):
    """The block starts once the job has begun to train."""
    with subprocess.Popen(
        [MPIEXEC, "-n", "2", *ONWARD, *FLAGS, "--epochs", "1000000", "--log", log, *flags],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    ) as job:
        while job.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.01)
        yield job


def test_ctrl_c_saves_a_checkpoint_that_other_ranks_go_on_from():
    log = Path("log.jsonl")
    with endless_job(log, "--pipeline-stages", "2") as job:
        job.send_signal(signal.SIGINT)
        assert job.communicate(timeout=HANG_SECONDS)[1].count("Stopped after batch") == 1
    epochs = str(json.loads(log.read_text().splitlines()[-1])["epoch"] + 1)
    assert run_job("-n", 3, *ONWARD, *FLAGS, "--epochs", epochs, "--resume")[0] == 0
    assert main([*FLAGS, "--epochs", epochs, "-o", "alone.onnx"]) == 0
    assert_same_weights("m.tuned.onnx", "alone.onnx")


def test_all_ranks_save_when_the_first_cannot_write_its_log():
    Path("logs").mkdir()
    with endless_job(Path("logs/log"), "--shard-optimizer", "--batch-size", "2") as job:
        Path("logs").rename("moved")
        errors = job.communicate(timeout=HANG_SECONDS)[1]
    assert "and saved 'm.tuned.ckpt'" in errors
    assert "cannot write 'logs/log'" in errors


def test_a_bad_row_is_named():
    np.savez("data.npz", x=np.ones((108, 4)), y=np.where(np.arange(108) == 50, 7, 1))
    status, output = run_job("-n", 2, *ONWARD, *FLAGS)
    assert (status != 0, "row 50 of 'data.npz'" in output) == (True, True), output


def test_ranks_with_other_data_or_none():
    np.savez("other.npz", x=np.ones((108, 4)), y=np.ones(108, int))
    for data, message in (
        ("other.npz", "have different data"),
        ("none.npz", "rank 1 has ended with"),
    ):
        status, output = run_job(
            *ONWARD,
            *FLAGS,
            ":",
            "-n",
            "1",
            *ONWARD,
            *FLAGS[:2],
            data,
            *FLAGS[3:],
            launcher=(MPIEXEC, "-n", "1"),
        )
        assert (status != 0, message in output) == (True, True), output
