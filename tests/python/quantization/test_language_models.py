"""A language model's folder goes in, and one that generates comes out."""

import json

import numpy as np
import onnxruntime
import onnxruntime_genai
import pytest
from onward import errors, genai, quantization
from quantized_models import (
    forms,
    steady,  # noqa: F401
)

import onnx
from support import small_language_models as small
from support import small_safetensors
from support.helpers import floats, parse

TEXT = "".join(f"Line {i} says that {i} times {i} is {i * i}.\n" for i in range(60))
MODELS = {
    "llama": small_safetensors.llama,
    "experts": lambda *x: small_safetensors.llama(*x, **small_safetensors.EXPERTS),
    "lfm2": small_safetensors.lfm2,
}


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


def log_probabilities(folder, tokens):
    """Run a folder's decoder on onnxruntime."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    ids = np.array([tokens])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "position_ids": [range(len(tokens))]}
    for port in session.get_inputs()[3:]:
        shape = [1, *(x if isinstance(x, int) else 0 for x in port.shape[1:])]
        feeds[port.name] = np.zeros(shape, np.float32)
    logits = session.run(["logits"], feeds)[0][0].astype(float)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def divergence(original, folder, tokens):
    p, q = log_probabilities(original, tokens), log_probabilities(folder, tokens)
    return (np.exp(p) * (p - q)).sum(1).mean()


@pytest.mark.parametrize("family", MODELS)
def test_int4_reports_the_divergence_that_onnxruntime_finds(family, tmp_path, rng):
    source = MODELS[family](tmp_path / "source", rng)
    tokens = rng.integers(3, small.VOCABULARY, 100)
    data = {"input_ids": np.tile(tokens, (8, 1))}
    report = quantization.quantize(source, tmp_path / "small", data, to="int4", tolerance=5)
    original = genai.convert(source, tmp_path / "float")
    found = divergence(original, tmp_path / "small", tokens)
    assert report.agreement.error == pytest.approx(found, rel=0.3)
    plain = genai.convert(source, tmp_path / "plain", quantize="int4")
    assert family == "experts" or found < divergence(original, plain, tokens)
    assert report.size_bytes[1] < 1.05 * sum(x.stat().st_size for x in plain.glob("model.onnx*"))
    assert forms(report).count("int8 blocks") == 2
    assert forms(report).count("unchanged") == 2 * (family == "experts")


@pytest.mark.parametrize("to", quantization.FORMATS)
def test_the_folder_generates_on_both_engines(to, text, tmp_path, rng):
    source = small_safetensors.llama(tmp_path / "source", rng)
    report = quantization.quantize(source, tmp_path / "small", text, to=to, tolerance=5)
    assert report.is_language_model
    assert "KL divergence" in str(report)
    assert to == "int4" or report.agreement.error < 0.02
    prompt, scores = [5, 6, 7], []
    for module in (genai, onnxruntime_genai):
        model = module.Model(str(tmp_path / "small"))
        generator = module.Generator(model, module.GeneratorParams(model))
        generator.append_tokens(prompt)
        scores.append(generator.get_logits().ravel())
    np.testing.assert_allclose(*scores, atol=0.1 * np.abs(scores[1]).max())


def test_sensitive_layers_get_more_bits(text, tmp_path, rng):
    source = small_safetensors.llama(tmp_path / "source", rng)
    loose = quantization.quantize(source, tmp_path / "small", text, to="int4", tolerance=5)
    wanted = loose.agreement.error / 2
    tight = quantization.quantize(source, tmp_path / "small", text, to="int4", tolerance=wanted)
    assert tight.agreement.error <= wanted
    assert 0 < forms(tight).count("int4 blocks") < forms(loose).count("int4 blocks")


def test_an_export_keeps_its_fused_operators(text, tmp_path, rng):
    source = genai.convert(small_safetensors.llama(tmp_path / "source", rng), tmp_path / "float")
    for each, name in ((source, "from_onnx"), (tmp_path / "source", "from_safetensors")):
        quantization.quantize(each, tmp_path / name, text, to="int4", tolerance=5)
    model = onnx.load(tmp_path / "from_onnx" / "model.onnx")
    assert [x.op_type for x in model.graph.node].count("GroupQueryAttention") == 2
    assert divergence(tmp_path / "from_safetensors", tmp_path / "from_onnx", [5, 6, 7]) < 1e-6
    with pytest.raises(errors.InvalidArgument, match="the original's own folder"):
        quantization.quantize(source, source, text)


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_export_that_spells_attention_out(is_merged, text, tmp_path, rng):
    weights = small.weights(rng)
    model = small.decoder(weights)
    model = small.merged(small.decoder(weights, past=False), model) if is_merged else model
    source = small.add_tokenizer(
        small.save(tmp_path / "source", model, architectures=["SmallForCausalLM"])
    )
    report = quantization.quantize(source, tmp_path / "small", text, tolerance=0.5)
    assert "int8 blocks" in forms(report)
    assert 0 < report.agreement.error < 0.5
    assert isinstance(genai.load(tmp_path / "small").generate("Line", max_new_tokens=3), str)


@pytest.mark.parametrize("to", ["int4", "bf16"])
def test_embeddings_that_are_the_heads_columns_stay_tied(to, text, tmp_path, rng):
    """onnxruntime-genai's builder stores them so."""
    graph = """(int64[b, s] input_ids) => (float[b, s, v] logits) {
        table = Transpose<perm = [1, 0]>(head) e = Gather(table, input_ids) h = MatMul(e, w)
        logits = MatMul(h, head) }"""
    model = parse(graph, head=floats(rng, 64, small.VOCABULARY) / 4, w=floats(rng, 64, 64) / 8)
    source = small.save(tmp_path / "source", model, architectures=["SmallForCausalLM"])
    report = quantization.quantize(small.add_tokenizer(source), tmp_path / "small", text, to=to)
    assert to == "bf16" or forms(report) == ["int8 blocks", "int4 blocks", "int8 blocks"]
    stored = onnx.load(tmp_path / "small" / "model.onnx").graph.initializer
    assert sum(np.prod(x.dims) == 64 * small.VOCABULARY for x in stored) == 1
    assert report.size_bytes[1] < 0.55 * report.size_bytes[0]


def test_conversations_and_no_data_at_all(tmp_path, rng, cli):
    source = small_safetensors.llama(tmp_path / "source", rng)
    turns = [{"role": "user", "content": "Hello there."}, {"role": "assistant", "content": "Hi."}]
    (tmp_path / "chats.jsonl").write_text(8 * (json.dumps({"messages": turns}) + "\n"))
    printed = cli("quantize", str(source), "-o", str(tmp_path / "small"))
    assert "Examples: generated" in printed
    data = ["--data", str(tmp_path / "chats.jsonl")]
    printed = cli("quantize", str(source), "-o", str(tmp_path / "small"), *data)
    assert "Examples: 2 held out, 6 for calibration" in printed
    assert "Time for each token" in printed


def test_nothing_is_lost_when_it_fails(text, tmp_path, rng):
    source = small_safetensors.llama(tmp_path / "source", rng)
    quantization.quantize(source, tmp_path / "small", text)
    before = {x: x.read_bytes() for x in (tmp_path / "small").iterdir()}
    with pytest.raises(quantization.ToleranceNotMet, match="KL divergence is still"):
        quantization.quantize(source, tmp_path / "small", text, to="int4", tolerance=1e-9)
    assert {x: x.read_bytes() for x in (tmp_path / "small").iterdir()} == before
    (tmp_path / "small" / "notes.txt").write_text("mine")
    with pytest.raises(errors.InvalidArgument, match=r"would lose 'notes\.txt'"):
        quantization.quantize(source, tmp_path / "small", text)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["small", "source", "text.txt"]


def test_a_model_in_several_graphs_is_refused(tmp_path, rng):
    source = small_safetensors.whisper(tmp_path / "source", rng)
    with pytest.raises(errors.InvalidArgument, match="onward convert --quantize"):
        quantization.quantize(source, tmp_path / "small")
