"""onnxruntime's own C# and Java bindings give the same results on Onward's library, unedited."""

import numpy as np
import pytest

import onnx
from harness.native_clients import csharp_program
from models import real_quantized, suite
from ort_library.java_binding import java_program
from ort_library.libraries import CLIENTS, libraries  # noqa: F401
from support.helpers import assert_close, floats, parse, run_onnxruntime
from support.paths import ROOT

pytestmark = [pytest.mark.full, pytest.mark.parametrize("language", ["csharp", "java"])]

WORDS = ["plum", "größer", "unknown", "雨"]


@pytest.fixture
def on_both(language, libraries):  # noqa: F811
    """Runs the client or the example, and returns its process on Onward and on onnxruntime."""

    def run(library, name, arguments, status):
        folder = CLIENTS if name == "Client" else ROOT / "examples" / language
        if language == "java":
            command = java_program(folder / f"{name}.java", library.path)
            return library.run(*command, *arguments, status=status)
        command = csharp_program(folder / f"{name}.cs")
        return library.run(*command, *arguments, status=status, LD_LIBRARY_PATH=library.path.parent)

    return lambda name, *arguments, status=0: [run(x, name, arguments, status) for x in libraries]


@pytest.fixture
def word_classifier(tmp_path):
    model = parse(
        """(string[n] words) => (string[n] labels, seq(map(string, float[])) scores) {
        x = ai.onnx.ml.LabelEncoder<keys_strings = ["plum", "größer", "雨"],
            values_floats = [1.0, -2.0, 0.5], default_float = -0.25>(words)
        column = Unsqueeze(x, last)
        labels, p = ai.onnx.ml.LinearClassifier<classlabels_strings = ["früh", "late", "never"],
            coefficients = [1.0, -1.0, 0.1], intercepts = [0.0, 0.1, 0.6],
            post_transform = "SOFTMAX">(column)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["früh", "late", "never"]>(p) }""",
        last=[1],
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(model, tmp_path / "wörter.onnx")
    return tmp_path / "wörter.onnx"


def rows(done):
    return [np.array(line.split(), np.float32) for line in done.stdout.splitlines()]


def test_minilm_is_described_alike(on_both):
    ours, theirs = on_both("Client", "describe", suite.model_path("minilm"))
    assert "sequence_length" in theirs.stdout
    assert ours.stdout == theirs.stdout


@pytest.mark.parametrize("task", ["embed", "bind"])
def test_minilm(task, on_both):
    model, inputs = suite.model_path("minilm"), real_quantized.tokenized(["Gulls watch ferries."])
    ours, theirs = map(rows, on_both("Client", task, model, *inputs["input_ids"][0]))
    assert_close(theirs[:1], [run_onnxruntime(model, inputs)[0].ravel()], 1e-4)
    assert_close(ours, theirs, 1e-4)


def test_strings_go_in_and_maps_come_out(on_both, word_classifier):
    labels, scores = run_onnxruntime(word_classifier, {"words": np.array(WORDS)})
    for done in on_both("Client", "classify", word_classifier, *WORDS):
        lines = [line.split() for line in done.stdout.splitlines()]
        assert [line[0] for line in lines] == list(labels)
        for line, expected in zip(lines, scores, strict=True):
            pairs = (pair.split("=") for pair in line[1:])
            assert {key: float(x) for key, x in pairs} == pytest.approx(expected, abs=1e-5)


def test_errors_are_the_bindings_exceptions(on_both, word_classifier, tmp_path):
    (tmp_path / "text.onnx").write_text("This is not a model.")
    paths = [tmp_path / "missing.onnx", tmp_path / "text.onnx"]
    ours, theirs = (
        done.stdout.splitlines() for done in on_both("Client", "fail", word_classifier, *paths)
    )
    assert len(theirs) == 3
    # Each line starts with the error's code.
    assert [line.split()[0] for line in ours] == [line.split()[0] for line in theirs]
    assert "missing.onnx" in ours[0]
    assert "words" in ours[2]


def test_the_example(on_both, rng, tmp_path):
    graph = "(float[n, 4] x) => (float[n, 3] y) { s = MatMul(x, w) y = Softmax<axis = 1>(s) }"
    model, x = parse(graph, w=floats(rng, 4, 3)), floats(rng, 1, 4)
    onnx.save(model, tmp_path / "model.onnx")
    for done in on_both("Classify", tmp_path / "model.onnx", *x[0]):
        assert_close(rows(done), [run_onnxruntime(model, {"x": x})[0][0]], 1e-4)
    for done in on_both("Classify", tmp_path / "model.onnx", *x[0, :3], status=1):
        assert any(line.startswith("error: ") for line in done.stderr.splitlines())
