"""The `onward` command, and the examples."""

import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from onward._cli import main

import onnx
from support.helpers import assert_close, f32, floats, parse, run_onnxruntime
from support.paths import ROOT

X = f32([[1, 2], [3, 4]])
SCALE = f32([10, 100])


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse(
        """(float[batch, 2] x, float[2] scale) => (float[batch, 2] y) {
        a = MatMul(x, w) b = Identity(a) y = Mul(b, scale) }""",
        w=f32([[1, 0], [0, -1]]),
    )
    onnx.save(model, "m.onnx")
    return model


def test_run_reads_every_format(cli):
    np.save("x.npy", np.asfortranarray(X))
    np.savez("both.npz", x=X, scale=SCALE)
    onnx.save_tensor(onnx.numpy_helper.from_array(SCALE, "scale"), "scale.pb")
    Path("both.json").write_text('{"x": [[1, 2], [3, 4]],\r\n"scale": [10, 1e2]}', "utf-16")
    Path("scale.json").write_text("[10, 100]", "utf-8-sig")
    for files in (
        ["both.npz"],
        ["both.json"],
        ["x=x.npy", "scale.pb"],
        ["x=both.npz", "scale=scale.json"],
    ):
        result = cli("run", "m.onnx", "--json", *(f"--input={file}" for file in files))
        assert result["outputs"] == {
            "y": {"dtype": "float32", "shape": [2, 2], "data": [[10, -200], [30, -400]]}
        }


def test_run_shows_and_saves_outputs(cli):
    np.savez("in.npz", x=X, scale=SCALE)
    assert "10, -200, 30, -400" in cli("run", "m.onnx", "-i", "in.npz", "-o", "out.npz")
    assert np.load("out.npz")["y"].tolist() == [[10, -200], [30, -400]]


def test_a_folder_stands_for_its_model(cli, capsys):
    Path("export/onnx").mkdir(parents=True)
    assert "'export' has no ONNX file" in cli("info", "export", status=1)
    assert "no file 'missing/m.onnx'; check" in cli("info", "missing/m.onnx", status=1)
    Path("m.onnx").rename("export/onnx/model.onnx")
    for command, *flags in (["info"], ["run"], ["compare"], ["optimize", "-o", "out.onnx"]):
        assert main([command, "export", *flags]) == 0
        assert "Using model.onnx" in capsys.readouterr().err


def test_convert_says_that_its_model_is_missing(cli):
    assert "cannot load 'missing'" in cli("convert", "missing", "-o", "out", status=1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_output_does_not_replace_a_special_file(cli):
    os.mkfifo("pipe.npz")
    assert "not a regular file" in cli("run", "m.onnx", "-o", "pipe.npz", status=1)
    assert "not a regular file" in cli("optimize", "m.onnx", "-o", "pipe.npz", status=1)
    np.savez("data.npz", x=X)
    for flag in ("--output", "--checkpoint", "--log"):
        assert "cannot write" in cli("train", "m.onnx", "data.npz", flag, "pipe.npz", status=1)
    assert Path("pipe.npz").is_fifo()


def piped(name):
    """A named pipe that gives the file's contents once."""
    pipe, contents = Path(f"pipe{len(os.listdir())}"), Path(name).read_bytes()
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=(contents,), daemon=True).start()
    return str(pipe)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_inputs_and_models_come_through_pipes(cli, model):
    np.save("x.npy", X)
    np.savez("both.npz", x=X, scale=SCALE)
    onnx.save_tensor(onnx.numpy_helper.from_array(SCALE, "scale"), "scale.pb")
    Path("scale.json").write_text("\n[10, 100]")
    both = piped("both.npz")
    for files in (
        [f"x={both}", f"scale={both}"],
        ["x=" + piped("x.npy"), piped("scale.pb")],
        ["x=x.npy", "scale=" + piped("scale.json")],
    ):
        result = cli("run", piped("m.onnx"), "--json", *(f"--input={file}" for file in files))
        assert result["outputs"]["y"]["data"] == [[10, -200], [30, -400]]
    assert "The two agree" in cli("compare", piped("m.onnx"))
    pipe = piped("x.npy")
    assert f"cannot load '{pipe}'" in cli("info", pipe, status=1)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert "keeps its weights in 'm.data'" in cli("run", piped("m.onnx"), status=1)


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="needs /dev/stdin")
def test_standard_input_may_be_a_pipe_or_a_file():
    np.savez("in.npz", x=X, scale=SCALE)
    command = [sys.executable, "-m", "onward", "run", "m.onnx", "-i", "/dev/stdin"]
    with open("in.npz", "rb") as file:
        for source in ({"input": Path("in.npz").read_bytes()}, {"stdin": file}):
            assert b"10, -200, 30, -400" in subprocess.check_output(command, **source)


@pytest.mark.parametrize("command", ["info", "run", "optimize"])
def test_what_the_terminal_cannot_encode_is_escaped(command, model, monkeypatch):
    model.graph.output[0].name = model.graph.node[-1].output[0] = "出"
    onnx.save(model, "m.onnx")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main([command, "m.onnx", *["-o", "出.onnx"] * (command == "optimize")]) == 0
    assert rb"\u51fa" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize("command", ["run", "optimize"])
def test_a_replaced_file_keeps_its_permissions(command, cli):
    Path("out.npz").touch(0o600)
    cli(command, "m.onnx", "-o", "out.npz")
    assert Path("out.npz").stat().st_size > 0
    assert Path("out.npz").stat().st_mode & 0o777 == 0o600


def test_json_output_is_valid_and_can_be_fed_back(cli):
    np.savez("in.npz", x=X, scale=f32([np.inf, np.nan]))
    y = cli("run", "m.onnx", "-i", "in.npz", "--json")["outputs"]["y"]
    assert y["data"][0] == ["Infinity", "NaN"]
    Path("back.json").write_text(json.dumps({"x": y, "scale": [1, 1]}))
    assert cli("run", "m.onnx", "-i", "back.json", "--json")["outputs"]["y"]["shape"] == [2, 2]


def test_an_empty_tensor_in_json_keeps_its_shape(cli):
    empty = {"dtype": "float32", "shape": [0, 2], "data": []}
    Path("in.json").write_text(json.dumps({"x": empty, "scale": [1, 1]}))
    assert cli("run", "m.onnx", "-i", "in.json", "--json")["outputs"]["y"] == empty


@pytest.mark.parametrize(("flags", "rows"), [([], 1), (["batch=5"], 5), (["x=3x2"], 3)])
def test_inputs_are_generated_from_shapes(cli, flags, rows):
    result = cli("run", "m.onnx", "--json", *(f"--shape={flag}" for flag in flags))
    assert result["outputs"]["y"]["shape"] == [rows, 2]


@pytest.mark.parametrize(
    ("arguments", "contents", "message"),
    [
        (["-i", "x=in.json"], "[[1, 2]]", "required inputs are missing: 'scale'"),
        (["-i", "in.json"], "[[1, 2]]", "say which input 'in.json' is for"),
        (["-i", "z=in.json"], "[1]", "no input 'z'; expected 'x', 'scale'"),
        (["-i", "in.json"], '{"x": [1], "x": [2]}', "the key 'x' appears twice"),
        (["-i", "in.json"], '{"x": [[1, null]]}', "'x' in 'in.json': expected numbers"),
        (["-i", "in.json"], '{"x": [1,]}', "cannot read 'in.json'"),
        (["-i", "absent.npy"], "", "no file 'absent.npy'"),
        (["-i", "in.csv"], "", "expected a .npy, .npz, .pb, .json file"),
        (["--shape", "x=2by2"], "", "expected a shape such as"),
        (["--shape", "x=2x3"], "", "expected shape [batch, 2], got [2, 3]"),
        (["--shape", "rows=2"], "", "no input or dimension 'rows'"),
        (["-o", "absent/out.npz"], "", "cannot write 'absent/out.npz'"),
    ],
)
def test_mistakes_are_explained(cli, arguments, contents, message):
    Path("in.json").write_text(contents)
    assert message in cli("run", "m.onnx", *arguments, status=1)


@pytest.mark.parametrize(
    ("save", "name", "old", "new"),
    [(np.save, "x.npy", b"}", b" "), (np.savez, "x.npz", b"PK\1\2-\3-", b"PK\1\2-\3\xff")],
)
def test_a_damaged_numpy_file_is_an_error(cli, save, name, old, new):
    save(name, X)
    Path(name).write_bytes(Path(name).read_bytes().replace(old, new))
    assert f"cannot read '{name}'" in cli("run", "m.onnx", "-i", f"x={name}", status=1)


def test_info_works_on_a_model_that_cannot_run(cli, model):
    model.graph.node[1].op_type = "Frobnicate"
    model.graph.input[0].name = "[bold]x\x1b[31m"
    onnx.save(model, "m.onnx")
    about = cli("info", "m.onnx", "--json")
    assert about["operators"] == {"MatMul": 1, "Frobnicate": 1, "Mul": 1}
    assert about["inputs"][0]["shape"] == ["batch", 2]
    shown = cli("info", "m.onnx")
    assert "Frobnicate (opset 17)" in shown
    assert r"[bold]x\x1b[31m" in shown


def test_check_refuses_a_device_that_is_not_there(cli):
    assert "from 0 to 0, got 3" in cli("check", "cpu", "--device", "3", status=1)


def test_bench_reports_its_runs(cli):
    result = cli("bench", "m.onnx", "--runs", "3", "--threads", "1", "--json")
    assert (result["runs"], result["threads"]) == (3, 1)
    assert "Median" in cli("bench", "m.onnx", "--runs", "1")


def test_profile_gives_a_table_and_a_trace(cli):
    rows = cli("profile", "m.onnx", "--runs", "2", "--trace", "t.json", "--json")["rows"]
    assert {row["operator"]: row["calls"] for row in rows} == {"Linear": 1, "FusedChain": 1}
    events = json.loads(Path("t.json").read_text())
    assert [(e["ph"], e["args"]["flops"]) for e in events] == [("X", 8), ("X", 0)] * 2
    assert "GFLOP/s" in cli("profile", "m.onnx", "--by", "shape")


def test_optimize_writes_standard_onnx(cli, model, rng):
    assert "2 nodes, from 3" in cli("optimize", "m.onnx", "-o", "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    inputs = {"x": floats(rng, 3, 2), "scale": SCALE}
    assert_close(run_onnxruntime("out.onnx", inputs), run_onnxruntime(model, inputs))


def test_compare_names_the_node_where_two_runs_part(cli, rng, capsys):
    model = parse(
        """(float[n, 64] x) => (float[n, 64] y) { [first] a = Neg(x) [product] p = MatMul(a, w)
        [scale] s = Mul(p, c) [last] y = Abs(s) }""",
        w=floats(rng, 64, 64),
        c=floats(rng, 64),
    )
    onnx.save(model, "m.onnx")
    assert "The two agree to 0.0001" in cli("compare", "m.onnx")
    # Folding the scale into the weights changes the rounding, and nothing before it does.
    assert main(["compare", "m.onnx", "--tolerance", "0", "--json"]) == 3
    first = json.loads(capsys.readouterr().out)["first"]
    assert (first["op"], first["node"], first["value"]) == ("Mul", "scale", "s")


def test_without_the_hub_the_example_says_so_and_runs_another(tmp_path):
    example = ROOT / "examples" / "rank_sentences.py"
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, example], env=environment, text=True)
    assert "Cannot reach the Hugging Face Hub" in printed
    # This row crosses the disc, and then its hollow outline.
    assert "#" * 23 + "       #" + " " * 21 + "#" in printed
