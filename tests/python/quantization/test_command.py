"""`onward quantize`, and the data that it takes."""

import itertools
import json
import re

import numpy as np
import PIL.Image
import pytest
import quantized_models as models
from onward import errors, quantization
from quantized_models import steady  # noqa: F401

import onnx
from support import small_language_models as small
from support.helpers import floats, parse

TEXTS = [f"Text number {i}, which is {'rather ' * (i % 5)}long." for i in range(24)]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def quantize(cli):
    def call(model, *flags, status=0):
        onnx.save(model, "model.onnx")
        return cli("quantize", "model.onnx", "-o", "small.onnx", *flags, status=status)

    return call


def test_the_report_the_json_and_the_plot(quantize, tmp_path, rng):
    model = models.mlp(rng)
    model.graph.node[-1].name = "$\\odd$ \x1b[31mname"
    np.savez("data.npz", **models.rows(rng), labels=np.zeros(64))
    lines = quantize(model, "--data", "data.npz").splitlines()
    assert [line.split(":")[0] for line in lines] == [
        *("Wrote small.onnx in int8.", "Size", "Time for each example", "Agreement of 'y'"),
        *("Examples", "Layers"),
    ]
    report = quantize(model, "--data", "data.npz", "--plot", "layers.svg", "--json")
    assert report["size_bytes"] == [
        (tmp_path / x).stat().st_size for x in ("model.onnx", "small.onnx")
    ]
    assert all(0 < layer["error"] < 0.1 for layer in report["layers"])
    assert "int8 static" in (tmp_path / "layers.svg").read_text()


def test_a_missed_tolerance_exits_with_3(quantize, tmp_path, rng):
    report = quantize(models.mlp(rng), "--tolerance", "1e-7", "--json", status=3)
    assert "cannot be met" in report["error"]["message"]
    assert report["agreement"]["error"] > 1e-7
    assert not (tmp_path / "small.onnx").exists()


def test_texts_give_one_result_however_they_are_saved(quantize, tmp_path, rng):
    small.add_tokenizer(tmp_path)
    files = {
        "a.txt": "\ufeff" + "\r\n\r\n".join(TEXTS),
        "b.csv": "id;Text;label\n" + "".join(f"{i};{x};\n" for i, x in enumerate(TEXTS)),
        "c.jsonl": "".join(json.dumps({"words": x, "text": "no"}) + "\n" for x in TEXTS),
    }
    model, results = models.encoder(rng), set()
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents.encode())
        printed = quantize(model, "--data", name, *["--column", "words"] * (name == "c.jsonl"))
        assert "6 held out, 18 for calibration" in printed
        results.add((tmp_path / "small.onnx").read_bytes())
    assert len(results) == 1


def test_pictures_need_no_classes(quantize, tmp_path, rng):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    names = [f"photos/{'more/' * (i % 2)}{i}.png" for i in range(8)]
    for name in names:
        PIL.Image.fromarray(rng.integers(0, 256, (20, 30, 3), np.uint8)).save(name)
    (tmp_path / "photos" / "notes.txt").write_text("no picture")
    (tmp_path / "list.csv").write_text("image\n" + "\n".join(names))
    model = models.resnet(rng)
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 16
    for data in ("photos", "list.csv"):
        printed = quantize(model, "--data", data)
        assert "2 held out, 6 for calibration" in printed
        assert re.search("Inputs: ImageNet's preparation.* is a guess", printed)
    onnx.helper.set_model_props(model, {"author": "Ultralytics"})
    assert "mean 0, std 1\n" in quantize(model, "--data", "photos")
    (tmp_path / names[3]).write_text("broken")
    assert "3.png' as an image" in quantize(model, "--data", "photos", status=1)


@pytest.mark.parametrize("label", ["", "label"])
def test_a_table_of_numbers_may_have_labels(label, quantize, rng):
    header = ",".join([*(f"f{i}" for i in range(96)), *filter(None, [label])])
    np.savetxt(
        "a.csv", floats(rng, 40, 96 + bool(label)), delimiter=",", header=header, comments=""
    )
    assert "10 held out, 30 for" in quantize(models.mlp(rng), "--data", "a.csv")
    assert "3 held out, 9 for" in quantize(
        models.mlp(rng), "--data", "a.csv", "--max-examples", "12"
    )


@pytest.mark.parametrize(("shape", "examples"), [("4, 96", 16), ("96", 64)])
def test_a_fixed_batch_or_none(shape, examples, quantize, rng):
    graph = f"(float[{shape}] x) => (float[{shape}] y) {{ y = MatMul(x, w) }}"
    np.save("data.npy", floats(rng, 64, 96).astype(np.float64))
    report = quantize(parse(graph, w=floats(rng, 96, 96)), "--data", "data.npy", "--json")
    assert report["held_out_examples"] + report["calibration_examples"] == examples


def test_examples_may_have_no_end(rng):
    onnx.save(models.mlp(rng), "model.onnx")
    endless = ({"x": floats(rng, 1 + i % 3, 96)} for i in itertools.count())
    report = quantization.quantize("model.onnx", "small.onnx", endless)
    assert (report.held_out_examples, report.calibration_examples) == (64, 192)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data", "none.npz"], "there is no file 'none.npz'"),
        (["--data", "one.npz"], "at least 2 examples"),
        (["--data", "narrow.npz"], "cannot run the model on row"),
        (["--data", "words.txt"], "the model takes no text"),
        (["--data", "."], "has no pictures"),
        (["--tolerance", "inf"], "a number above 0"),
        (["--plot", "a.gif"], "expected --plot to end in"),
        (["-o", "model.onnx"], "model.onnx"),
        (["-o", "one.npz", "--data", "one.npz"], "one.npz"),
        (["-o", "missing/small.onnx"], "a folder that exists"),
    ],
)
def test_bad_input_is_explained_and_loses_nothing(flags, message, quantize, tmp_path, rng):
    np.savez("one.npz", **models.rows(rng, 1))
    np.savez("narrow.npz", x=floats(rng, 8, 5))
    (tmp_path / "words.txt").write_text("some\nwords\n")
    model = models.mlp(rng)
    assert message in quantize(model, *flags, status=1)
    assert onnx.load("model.onnx") == model
    assert np.load("one.npz")["x"].shape == (1, 96)
    assert not (tmp_path / "small.onnx").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"to": "int3"}, "one of int8, int4, fp16, bf16"),
        ({"data": 5}, "a path or some dicts"),
        ({"data": [np.zeros(96)] * 4}, r"number \d is a ndarray"),
        ({"data": [{"z": np.zeros(96)}] * 4}, "has no input 'z'"),
        ({"data": [{}] * 4}, "'x'"),
        ({"max_examples": 1}, "from 2 on"),
    ],
)
def test_bad_arguments_in_python(settings, message, rng):
    onnx.save(models.mlp(rng), "model.onnx")
    with pytest.raises(errors.InvalidArgument, match=message):
        quantization.quantize("model.onnx", "small.onnx", **settings)
