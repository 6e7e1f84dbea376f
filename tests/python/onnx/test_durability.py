"""A file that is being replaced stays whole, if the process is killed or the disk fills up."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onward
import pytest
from onward import training

import onnx
from support.helpers import assert_close, floats, parse, run_onnxruntime

WRITERS = {
    "checkpoint": "trainer.save_checkpoint(path)",
    "export": "trainer.export(path)",
    "optimized model": "onward.InferenceSession(model, saving)",
    "outputs": "main(['run', model, '--shape', '2000x1000', '-o', path])",
}
PROGRAM = """
import resource, sys, onward, onward.training
from onward._cli import main
model, path = sys.argv[1:]
trainer = onward.training.Trainer(model, "mse")
saving = onward.SessionOptions(optimized_model_filepath=path)
"""
PREVIOUS = b"the previous file"


@pytest.fixture
def model(rng, tmp_path):
    """Write a model of 8 MB."""
    made = parse("(float[n, 1000] x) => (y) { y = MatMul(x, w) }", w=floats(rng, 1000, 2000))
    onnx.save(made, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "r\u00e9sultats 1" / "latest.npz"
    path.parent.mkdir()
    path.write_bytes(PREVIOUS)
    return path


def command(code, model, path):
    return [sys.executable, "-c", PROGRAM + code, model, path]


def is_writing(process, folder):
    with contextlib.suppress(FileNotFoundError):
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            if link.readlink().parent == folder and link.stat().st_size > 0:
                return True
    return False


@pytest.mark.parametrize("writer", WRITERS)
def test_a_killed_writer(writer, model, target):
    """The writer is killed during a write, but a busy machine may let an earlier one finish."""
    whole = target.parent.parent / "whole.npz"
    subprocess.run(command(WRITERS[writer], model, whole), check=True)
    with subprocess.Popen(command(f"while True: {WRITERS[writer]}", model, target)) as process:
        while process.poll() is None and not is_writing(process, target.parent):
            pass
        process.kill()
    assert process.returncode == -9
    assert target.read_bytes() == PREVIOUS or target.stat().st_size == whole.stat().st_size
    subprocess.run(command(WRITERS[writer], model, target), check=True)
    assert target.stat().st_size == whole.stat().st_size


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_that_fails_halfway(writer, model, target):
    code = f"resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, -1)); {WRITERS[writer]}"
    done = subprocess.run(command(code, model, target), capture_output=True, text=True)
    assert "latest.npz': File too large" in " ".join(done.stderr.split())
    assert target.read_bytes() == PREVIOUS
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk(writer, model, target):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    mount = 'mount -t tmpfs -o size=1m small "$0"'
    probe = [*own_mounts, "sh", "-c", mount, target.parent]
    if not shutil.which("unshare") or subprocess.run(probe).returncode != 0:
        pytest.skip("a small disk cannot be mounted here")
    script = f'{mount}; echo previous >"$0/latest.npz"; "$@" >/dev/null; ls -A "$0"; cat "$0"/*'
    full = [
        *own_mounts,
        "sh",
        "-c",
        script,
        target.parent,
        *command(WRITERS[writer], model, target),
    ]
    done = subprocess.run(full, capture_output=True, text=True)
    assert "latest.npz': No space left on device" in " ".join(done.stderr.split())
    assert done.stdout.split() == ["latest.npz", "previous"]


def test_a_private_file_stays_private(model, target):
    target.chmod(0o600)
    training.Trainer(model, "mse").save_checkpoint(target)
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("is_external", [False, True])
def test_overwriting_a_model_disturbs_no_session_or_trainer(is_external, model, rng, tmp_path):
    inputs = {"x": floats(rng, 2, 1000)}
    expected = run_onnxruntime(model, inputs)
    onnx.save(onnx.load(model), model, save_as_external_data=is_external, location="weights")
    session, trainer = (
        onward.InferenceSession(model),
        training.Trainer(model, "mse", training.SGD(0)),
    )
    for path in tmp_path.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
        os.truncate(path, 0)
    assert_close(session.run(None, inputs), expected)
    assert trainer.train_step(inputs | {"labels": expected[0]}) < 1e-6
    trainer.export(model)
    np.testing.assert_array_equal(run_onnxruntime(model, inputs)[0], expected[0])
