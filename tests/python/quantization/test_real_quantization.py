"""Real models, from their names and real data to files that are judged on other data."""

import subprocess
import sys

import numpy as np
import pytest
import quantized_models as models
from onward import genai, quantization
from onward.genai._vocabulary import Vocabulary

import onnx
from harness.engines import open_session
from measures.quantization import divergences, mean_cosine, vectors
from models import language_models, real_examples, suite

pytestmark = pytest.mark.full


def test_minilm_by_name_with_a_text_file(tmp_path, cli):
    (tmp_path / "text.txt").write_text(real_examples.prose()[0], "utf-8")
    flags = ["--data", str(tmp_path / "text.txt"), "-o", str(tmp_path / "small.onnx"), "--json"]
    before, after = cli("quantize", "Xenova/all-MiniLM-L6-v2", *flags)["size_bytes"]
    assert after < 0.35 * before
    expected = vectors("onnxruntime", suite.model_path("minilm"), "minilm", 0)
    for engine in ("onward", "onnxruntime"):
        assert mean_cosine(expected, vectors(engine, tmp_path / "small.onnx", "minilm", 0)) > 0.995


@pytest.mark.parametrize("to", ["int8", "fp16"])
def test_resnet_with_photographs(to, tmp_path):
    source, small = suite.model_path("resnet18"), tmp_path / "small.onnx"
    data = real_examples.examples("resnet18", real_examples.CHECKED, 128)
    quantization.quantize(source, small, data, to=to)
    expected = vectors("onnxruntime", source, "resnet18", 0)
    for engine in ("onward", "onnxruntime"):
        actual = vectors(engine, small, "resnet18", 0)
        assert np.mean(actual.argmax(1) == expected.argmax(1)) > 0.9


@pytest.mark.parametrize("name", ["whisper-tiny", "t5-small", "wav2vec2", "distilgpt2"])
def test_other_architectures(name, tmp_path):
    feeds = suite.example_inputs(name)
    report = models.quantized(tmp_path, onnx.load(suite.model_path(name)), [feeds] * 4)
    assert report.size_bytes[1] < 0.35 * report.size_bytes[0]
    assert max(models.errors_on(tmp_path, feeds)) < 0.12


def test_a_language_model_beats_plain_rounding_and_chats(tmp_path):
    name, (seen, unseen) = language_models.SMOLLM2, real_examples.prose()
    (tmp_path / "text.txt").write_text(seen, "utf-8")
    small = tmp_path / "small"
    quantization.quantize(name, small, tmp_path / "text.txt", to="int4", max_examples=32)
    folders = genai.convert(name, tmp_path / "float"), small
    folders += (genai.convert(name, tmp_path / "plain", quantize="int4"),)
    original, *others = (open_session("onnxruntime", x / "model.onnx", 0) for x in folders)
    own, plain = divergences(original, others, Vocabulary(small).encode(unseen, special=False))
    assert own < 0.65 * plain
    question = b"What is the capital of France?\n"
    command = [sys.executable, "-m", "onward", "chat", small, "--max-new-tokens", "20"]
    assert b"Paris" in subprocess.check_output(command, input=question)


def test_onnxruntime_gives_the_same_on_a_cpu_without_vnni(tmp_path, rng):
    """Weights of one sign, and inputs near the top of their range, would saturate at once."""
    first = np.abs(models.filters(rng, 32, 32, 3, 3))
    feeds = {"x": np.abs(models.pictures(rng)["x"]).clip(max=1)}
    models.quantized(tmp_path, models.resnet(rng, first=first), feeds)
    np.save(tmp_path / "x.npy", feeds["x"])
    code = """import numpy, onnxruntime
session = onnxruntime.InferenceSession("small.onnx")
numpy.save("y.npy", session.run(None, {"x": numpy.load("x.npy")})[0])"""
    emulated = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", code]
    subprocess.run(emulated, cwd=tmp_path, check=True, capture_output=True)
    (expected,) = open_session("onward", tmp_path / "small.onnx", 0).run(None, feeds)
    assert models.relative_error(np.load(tmp_path / "y.npy"), expected) < 0.002
