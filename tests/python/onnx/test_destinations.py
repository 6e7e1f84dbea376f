"""Nothing is written over what is read, and a model that is replaced leaves no data behind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onward
import pytest
from onward import training
from onward._cli import main
from onward.errors import InvalidArgument

import onnx
from support.helpers import assert_close, floats, parse, run_onnxruntime
from support.paths import TESTS

X = {"x": np.ones((2, 32), "f")}
TRAIN = "train m.onnx data.npz --overwrite --loss loss.onnx"


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse(
        "(float[n, 32] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=floats(rng, 32, 32)
    )
    loss = parse("(float[n, 32] y) => (float[n, 32] e) { e = MatMul(y, k) }", k=floats(rng, 32, 32))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.onnx.data")
    onnx.save(loss, "loss.onnx", save_as_external_data=True, location="loss.data")
    np.savez("data.npz", **X)
    Path("in.json").write_text(str(X["x"].tolist()))
    Path("old.ckpt").write_bytes(bytes.fromhex((TESTS / "training/checkpoint_1.hex").read_text()))
    Path("here").symlink_to(".")
    Path("link.npz").symlink_to("m.onnx.data")
    Path("link.png").symlink_to("data.npz")
    os.link("data.npz", "hard.npz")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx -i data.npz -o data.npz",
        "run m.onnx -i x=data.npz -o here/here/data.npz",
        "run m.onnx -i hard.npz -o data.npz",
        "run m.onnx -o link.npz",
        "profile m.onnx -i in.json --trace ./in.json",
        "profile m.onnx --trace m.onnx",
        "profile m.onnx --trace m.onnx.data",
        "optimize m.onnx -o m.onnx.data",
        "optimize here/m.onnx -o link.npz",
        *(
            f"{TRAIN} {flag} {name}"
            for flag in ("-o", "--log", "--trace", "--checkpoint")
            for name in ("m.onnx.data", "hard.npz", "loss.onnx", "here/loss.data")
        ),
        f"{TRAIN} --plot link.png",
        f"{TRAIN} --resume old.ckpt --checkpoint new.ckpt --log old.ckpt",
        f"{TRAIN} -o new.onnx --log here/new.onnx",
    ],
)
def test_no_command_writes_over_what_it_reads(command, capsys):
    before = contents()
    assert main(command.split()) == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert contents() == before


def test_stages_do_not_replace_the_model_that_they_are_cut_from(capsys):
    shutil.copy("m.onnx", "stage_0.onnx")
    assert main([*TRAIN.replace("m.onnx", "stage_0.onnx").split(), "--export-stages", "."]) == 1
    assert "would be overwritten" in capsys.readouterr().err


@pytest.mark.parametrize(
    "write",
    [
        lambda: onward.InferenceSession(
            "m.onnx", onward.SessionOptions(optimized_model_filepath="m.onnx.data")
        ),
        lambda: training.gradient_model("m.onnx", "y", "x", path="link.npz"),
        lambda: training.Trainer("m.onnx", "mse").export("m.onnx.data"),
        lambda: training.Trainer("m.onnx", "loss.onnx").export("loss.onnx"),
        lambda: training.Trainer("m.onnx", "loss.onnx").save_checkpoint("loss.data"),
        lambda: training.Trainer("m.onnx", "mse").save_checkpoint("here/m.onnx"),
    ],
)
def test_nor_does_the_library(write):
    before = contents()
    with pytest.raises(InvalidArgument, match="would be overwritten"):
        write()
    assert contents() == before


def test_suffixes_have_any_case():
    shutil.copy("data.npz", "DATA.NPZ")
    shutil.copy("loss.onnx", "LOSS.ONNX")
    assert main(["run", "m.onnx", "-i", "DATA.NPZ", "-o", "OUT.NPZ"]) == 0
    assert_close([np.load("OUT.NPZ")["y"]], run_onnxruntime("m.onnx", X))
    assert main(["train", "m.onnx", "DATA.NPZ", "--loss", "LOSS.ONNX", "-o", "NEW.ONNX"]) == 0
    assert Path("NEW.ckpt").exists()


@pytest.mark.parametrize("target", ["new.onnx", "m.onnx"])
def test_repeats_leave_one_copy_of_the_weights(target):
    expected = run_onnxruntime("m.onnx", X)
    for flags, count in [(["--external-data"], 1)] * 4 + [([], 0)]:
        assert main(["optimize", "m.onnx", "-o", target, *flags]) == 0
        assert len(list(Path().glob(f"{target}*.data"))) == count
        assert_close(run_onnxruntime(target, X), expected)


@pytest.mark.parametrize("keep", [shutil.copy, os.link, os.rename])
def test_data_that_another_model_uses_stays(keep):
    keep("m.onnx", "m.backup")
    before = Path("m.onnx.data").read_bytes()
    for _ in range(3):
        assert main(["optimize", "loss.onnx", "-o", "m.onnx", "--external-data"]) == 0
    assert Path("m.onnx.data").read_bytes() == before
    assert len(list(Path().glob("m.onnx*.data"))) == 2


def test_data_under_a_name_of_the_users_stays():
    assert main(["optimize", "loss.onnx", "-o", "loss.onnx"]) == 0
    assert Path("loss.data").exists()


def test_a_kill_among_repeats_leaves_a_whole_model():
    expected = run_onnxruntime("m.onnx", X)
    program = """from onward._cli import main
while True: main("optimize m.onnx -o m.onnx --external-data".split())"""
    for repeats in (1, 4, 9):
        with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
            for _ in range(repeats):
                assert process.stdout.readline().startswith(b"Wrote")
            process.kill()
        assert_close(run_onnxruntime("m.onnx", X), expected)
