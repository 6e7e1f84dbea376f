"""`onward train` on tables and pictures, and `onward run` on what it writes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onward
import PIL.Image
import pyarrow.parquet
import pytest
from onward._cli import main
from onward._data.images import ImagePreparation

import onnx
from support import datasets
from support.helpers import floats, parse, run_onnxruntime
from support.training_models import linear

HEADER = ("Text", "Label")


@pytest.fixture(autouse=True)
def folder(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    datasets.encoder(tmp_path / "encoder", rng)
    datasets.image_classifier("images.onnx", rng)


@pytest.fixture
def train(capsys):
    def run(model, data, *flags):
        status = main(["train", model, data, "--seed=1", "--overwrite", "--json", *flags])
        printed = capsys.readouterr()
        assert status == 0, printed
        return json.loads(printed.out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        assert main(["train", *arguments]) != 0
        assert not list(Path().glob("*.ckpt"))
        return " ".join(capsys.readouterr().err.split())

    return run


def test_a_sheet_becomes_a_model_that_labels_sentences(rng, train, capsys):
    datasets.write_sheet("a.csv", [HEADER, *datasets.labelled_texts(rng)])
    summary = train("encoder/model.onnx", "a.csv", "--lr=0.03")
    assert summary["validation_accuracy"] == 1
    assert summary["recipe"]["Classes"] == "Fruit (30), Größe (30), tool (30)"
    Path("encoder").rename("elsewhere")
    assert main(["run", "model.tuned.onnx", "ghi jkl hig"]) == 0
    assert re.fullmatch(r"Größe \(\d+%\)\n", capsys.readouterr().out)

    predictor = onward.Predictor("model.tuned.onnx")
    texts = ["abc def", "mno pqr mno pqr rqp"]
    together = predictor.predict(texts)
    assert [each.label for each in together] == ["Fruit", "tool"]
    np.testing.assert_allclose(predictor.predict(texts[:1])[0].output, together[0].output, 0, 1e-5)

    # The result trains on, with the classes that it has.
    datasets.write_sheet("b.csv", [HEADER, *[("abc", "fruit"), ("mno", "tool")] * 4])
    assert "new head" not in train("model.tuned.onnx", "b.csv", "-o", "b.onnx")["recipe"]["Trains"]
    assert onward.Predictor("b.onnx").labels == predictor.labels


def as_saved(rows):
    """Yield the names of files that all hold these rows."""
    datasets.write_sheet(
        "excel.csv", [("Reviews 2024", ""), ("", ""), HEADER, *rows], delimiter=";"
    )
    Path("excel.csv").write_bytes(b"\xef\xbb\xbf" + Path("excel.csv").read_bytes() + b";\r\n\r\n")
    yield "excel.csv"
    numbered = [(i, label, text) for i, (text, label) in enumerate(rows)]
    datasets.write_sheet("a.tsv", [("id", " CATEGORY ", "Sentence"), *numbered], delimiter="\t")
    yield "a.tsv"
    records = [{"text": text, "label": label} for text, label in rows]
    datasets.write_lines("a.jsonl", records)
    yield "a.jsonl"
    Path("a.json").write_text(json.dumps(records, indent=1))
    yield "a.json"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "a.parquet")
    yield "a.parquet"


def test_every_form_of_a_table_gives_the_same_model(rng, train):
    rows = [*datasets.labelled_texts(rng, 12), ('a "b"; c,\nd', "tool")]
    datasets.write_sheet("clean.csv", [HEADER, *rows], lineterminator="\n")
    train("encoder/model.onnx", "clean.csv", "-o", "clean.onnx")
    for name in as_saved(rows):
        train("encoder/model.onnx", name)
        assert Path("model.tuned.onnx").read_bytes() == Path("clean.onnx").read_bytes(), name


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", b"text,review,label\na,b,c\n", "could be 'text' or 'review'.*--column"),
        ("a.csv", b"foo,bar\na,b\n", "--column. Its columns are 'foo', 'bar'"),
        ("a.csv", b"text,label\na,x\nb,\nc,y\n", "line 3 of 'a.csv' has nothing in 'label'"),
        ("a.csv", b"text,label\na,x\nb, c,y\n", "line 3 of 'a.csv' has 3 cells"),
        ("a.csv", b'text,label\na,x\n"b,y\nc,y\n', "line 3 .* quotes"),
        ("a.csv", b"text,label\na,good\nb,Good\nc,bad\n", "line 3 .*'Good'.*line 2 .*'good'"),
        ("a.csv", b"text,label\na,good\nb,good.\nc,bad\n", "spell them alike"),
        ("a.csv", b"text,label\na,x\nb,#N/A\n", "line 3 .* has no label"),
        ("a.csv", b"text;label\na;1,5\nb;2,5\n", "line 2 .* comma"),
        ("a.csv", b"text,label\na,x\nb,x\n", "at least two"),
        ("a.csv", b"text,label\n", "has no examples"),
        ("a.csv", b"", "is empty"),
        ("a.csv", "text,label\né,x\n".encode("cp1252"), "not text in UTF-8"),
        ("a.csv", "text,label\na,x\n".encode("utf-16"), "not text in UTF-8"),
        ("a.jsonl", b'{"text": "a", "label": "x"}\n{"text": "b",\n', "line 2 .* not JSON"),
        ("a.jsonl", b'{"text": ["a"], "label": "x"}\n', "line 1 .* a list in 'text'"),
        ("a.parquet", b"text,label\n", "as Parquet"),
        ("a.xlsx", b"PK", "save it as one of those"),
    ],
)
def test_bad_data_is_named_before_training(name, contents, message, refusal):
    Path(name).write_bytes(contents)
    assert re.search(message, refusal("encoder/model.onnx", name))


def test_flags_name_the_columns_and_fractions_are_scores(rng, train):
    rows = [(text, "x", len(topic) + 0.5) for text, topic in datasets.labelled_texts(rng, 20)]
    datasets.write_sheet("a.csv", [("Words", "label", "How good"), *rows])
    flags = ("--column", "words", "--label-column", "how_good")
    recipe = train("encoder/model.onnx", "a.csv", *flags)["recipe"]
    assert (recipe["Task"], recipe["Loss"]) == ("scoring texts", "mse")
    assert onward.Predictor("model.tuned.onnx").predict(["abc"])[0].output.shape == (1,)


def test_pairs_of_texts_get_a_contrastive_loss(rng, train):
    words = ["".join(rng.choice([*"abcdefghijklm"], 3)) for _ in range(64)]
    datasets.write_lines("a.jsonl", [{"anchor": x, "positive": x.upper()} for x in words])
    summary = train("encoder/model.onnx", "a.jsonl", "--lr=0.05", "--epochs=30", "--log=log")
    assert summary["recipe"]["Loss"] == "contrastive"
    assert summary["loss"] < json.loads(Path("log").read_text().splitlines()[0])["loss"] / 4


def test_a_table_of_numbers(rng, train):
    onnx.save(linear(rng), "m.onnx")
    x = rng.standard_normal((200, 4))
    rows = [(i, *row, "abc"[row[:3].argmax()]) for i, row in enumerate(x)]
    datasets.write_sheet("a.csv", [("id", "p", "q", "r", "s", "class"), *rows])
    train("m.onnx", "a.csv", "--lr=0.1")
    found = onward.Predictor("m.tuned.onnx").predict(3 * np.eye(3, 4))
    assert [each.label for each in found] == ["a", "b", "c"]


def test_a_folder_of_pictures_becomes_a_model_that_labels_them(rng, train, capsys):
    datasets.write_pictures(Path("photos"), rng)
    for clutter in (".DS_Store", "red/Thumbs.db", "red/._0.png", "README.txt"):
        Path("photos", clutter).write_text("x")
    summary = train("images.onnx", "photos", "--lr=0.05")
    assert summary["recipe"]["Inputs"].startswith("ImageNet's preparation")
    assert "3 outputs in place of" in summary["recipe"]["Trains"]
    assert main(["run", "images.tuned.onnx", "photos/green/1.jpg"]) == 0
    assert capsys.readouterr().out.startswith("green (")
    assert run_onnxruntime("images.tuned.onnx", {"x": floats(rng, 2, 3, 16, 16)})[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("path", "message"),
    [("red/cut.png", "cut.png' as an image"), ("loose.png", "loose.png' is in no class")],
)
def test_a_bad_picture_is_named_before_training(path, message, rng, refusal):
    datasets.write_pictures(Path("photos"), rng, 2)
    Path("photos", path).write_bytes(Path("photos/red/0.png").read_bytes()[:200])
    assert message in refusal("images.onnx", "photos")


def test_a_picture_is_read_as_a_viewer_shows_it(rng):
    prepare = ImagePreparation("a test", (4, 6), False, (4, 6))
    upright = PIL.Image.fromarray(rng.integers(0, 256, (4, 6), np.uint8))
    upright.save("plain.png")
    tags = PIL.Image.Exif()
    tags[0x0112] = 6
    upright.rotate(90, expand=True).save("turned.png", exif=tags)
    PIL.Image.fromarray(np.asarray(upright).astype(np.uint16) * 257).save("deep.png")
    upright.convert("RGBA").save("opaque.png")
    plain, *others = prepare(["plain.png", "turned.png", "deep.png", "opaque.png"])
    np.testing.assert_array_equal(others, [plain] * 3)


def test_a_checkpoint_of_the_first_release_resumes_with_its_stacked_head_and_its_rate(train):
    """That release wrote it after one epoch, and went on from it to these losses."""
    onnx.save(datasets.pretrained_classifier(), "m.onnx")
    np.savez("data.npz", **datasets.signed_rows())
    stored = Path(__file__).with_name("checkpoint_1_head.hex").read_text()
    Path("m.tuned.ckpt").write_bytes(bytes.fromhex(stored))
    command = ("m.onnx", "data.npz", "--head=2", "--frozen=w", "--batch-size=8")
    train(*command, "--epochs=2", "--resume")
    summary = train(*command, "--epochs=3", "--resume")
    losses = [summary["loss"], summary["validation_loss"]]
    assert losses == pytest.approx([0.653086, 0.544270], abs=1e-5)
    fresh = train(*command)["recipe"]
    assert "in place of" in fresh["Trains"]
    assert fresh["Rate"].startswith("adamw at 0.0005")


PEAK = """
import re, sys
from onward._cli import main
assert main(sys.argv[1:]) == 0
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it reads Linux's figures")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_memory_does_not_grow_with_the_file(save, rng):
    graph = "(float[n, 8192] x) => (float[n, 2] y) { y = MatMul(x, w) }"
    onnx.save(parse(graph, w=floats(rng, 8192, 2)), "m.onnx")

    def peak_mib(rows):
        save("a.npz", x=np.ones((rows, 8192), np.uint8), y=np.arange(rows) % 2)
        command = [sys.executable, "-c", PEAK, "train", "m.onnx", "a.npz", "--overwrite"]
        return int(subprocess.check_output(command).split()[-1]) / 1024

    assert peak_mib(12_000) < peak_mib(2_000) + 20
