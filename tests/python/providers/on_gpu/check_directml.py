"""What DirectML is given, and whether its results agree with the CPU's."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onward
import pytest
from on_device import STRICT, load_on_device
from onnxruntime.transformers import float16
from onward import errors, genai

import onnx
from generation.test_real_generation import prompts_for
from models import language_models, llama, suite
from models.real_transformers import derived, in_float16
from real_models.test_real_models import MODELS
from support import small_language_models as small
from support.helpers import assert_close, cosine, floats, launched, load, parse, run_onnxruntime
from support.small_language_models import engine, run
from support.training_models import convolutional

CONVOLUTION, GEMM = 53, 54
LOOKUP = "(float[n] x, int64[m] i) => (float[m] y) { g = Gather(x, i) y = Neg(g) }"


@pytest.fixture
def compiled():
    """Gives each operator that was compiled since the last call, and how many inputs it owns."""
    log = Path(os.environ["INTERPRETER_LOG"])

    def take():
        lines = log.read_text().splitlines()
        log.write_text("")
        return [tuple(map(int, line.split())) for line in lines]

    log.write_text("")
    return take


def test_fusions_weights_and_the_cache(rng, compiled):
    model = convolutional(rng)
    session = load_on_device(model)

    def check(size, session=session):
        inputs = {"x": floats(rng, size, 3, 8, 8)}
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
        return [each for each in compiled() if each[0] in (CONVOLUTION, GEMM)]

    assert check(2) == [(CONVOLUTION, 2), (CONVOLUTION, 1), (GEMM, 0)]
    assert check(2) == []
    assert check(3) == [(CONVOLUTION, 0), (CONVOLUTION, 0), (GEMM, 0)]
    second = load_on_device(model)
    assert check(2, second) == [(CONVOLUTION, 2), (CONVOLUTION, 1)]
    assert check(3, second) == []
    ops = launched(session, {"x": floats(rng, 2, 3, 8, 8)})
    assert ops == ["Copy", "DmlConv", "Conv", "DmlAdd", "DmlProduct", "Copy"]


def test_a_product_of_one_shape_is_handed_its_weights(rng, compiled):
    model = parse("(float[2, 7] x) => (float[2, 3] y) { y = MatMul(x, w) }", w=floats(rng, 7, 3))
    inputs = {"x": floats(rng, 2, 7)}
    assert_close(load_on_device(model).run(None, inputs), run_onnxruntime(model, inputs))
    assert compiled() == [(GEMM, 1)]


def test_memory_patterns_and_parallel_execution_are_simply_left_out(rng, capfd):
    model, inputs = convolutional(rng), {"x": floats(rng, 1, 3, 8, 8)}
    options = onward.SessionOptions(
        enable_mem_pattern=True,
        execution_mode=onward.ExecutionMode.ORT_PARALLEL,
        log_severity_level=1,
    )
    session = onward.InferenceSession(model.SerializeToString(), options, STRICT["providers"])
    assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
    log = capfd.readouterr().err
    assert "does not support memory patterns" in log
    assert "does not support parallel execution" in log


@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("y = ReduceMax<axes = [1]>(x)", (2, 0)),
        ("t = Transpose(x) m = MatMul(t, x) y = Sigmoid(m)", (0, 3)),
        ("y = Transpose(x)", (2,) * 9),
    ],
)
def test_shapes_that_directml_cannot_take(graph, shape, rng):
    model = parse(f"(float[{', '.join('?' * len(shape))}] x) => (float[] y) {{ {graph} }}")
    inputs = {"x": floats(rng, *shape)}
    assert_close(load_on_device(model).run(None, inputs), load(model).run(None, inputs))


def test_threads_share_a_session_and_keep_their_own_errors(rng):
    session, x = load_on_device(parse(LOOKUP)), floats(rng, 50)

    def work(index):
        if abs(index) > len(x):
            with pytest.raises(errors.InvalidArgument, match=f"index {index} is out of range"):
                session.run(None, {"x": x, "i": [0, index]})
        else:
            assert_close(session.run(None, {"x": x, "i": [0, index]}), [-x[[0, index]]], 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [*range(-60, 49, 3), 2**32 + 1, -(2**40)]))


def test_options_and_device_memory(rng):
    x, session = (
        floats(rng, 4),
        load_on_device(parse(LOOKUP), performance_preference="high_performance"),
    )
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", onward.OrtValue.ortvalue_from_numpy(x, "dml", 1))
    binding.bind_cpu_input("i", np.int64([3, 0]))
    binding.bind_output("y", "dml", 1)
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    assert y.device_name() == "dml"
    assert_close([y.numpy()], [-x[[3, 0]]], 0)
    with pytest.raises(BufferError, match="DLPack"):
        y.__dlpack__()
    for settings in ({"device_id": 2}, {"performance_preference": "fast"}, {"speed": 1}):
        with pytest.raises(errors.InvalidArgument, match=next(iter(settings))):
            load_on_device(parse(LOOKUP), **settings)


def assert_same_tokens(folder, prompts):
    models = genai.Model(folder, **STRICT), genai.Model(folder)
    for search in ({}, {"num_beams": 2}):
        own, expected = (
            run(engine(x, max_new_tokens=6, min_new_tokens=6, **search), prompts) for x in models
        )
        assert own == expected


@pytest.mark.parametrize("form", ["fp32", "int4", "concatenated", "contiguous"])
def test_generation(form, rng, tmp_path):
    if form in ("concatenated", "contiguous"):
        small.save(tmp_path, small.decoder(small.weights(rng), positions=form != "contiguous"))
    else:
        llama.write_onnx(small.LLAMA, form, tmp_path, rng)
        small.set_accuracy_level(tmp_path, 0)
    # The first prompt outgrows its cache.
    assert_same_tokens(tmp_path, [rng.integers(3, small.VOCABULARY, n).tolist() for n in (60, 7)])


@pytest.mark.parametrize("cache", ["float32", "float16"])
def test_requests_share_steps_and_prefixes_over_the_paged_cache(cache, rng, tmp_path):
    """So many sequences beside a long prompt make a step that must be split."""
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    config = genai.Config(tmp_path)
    config.overlay(f'{{"cache": {{"type": "{cache}"}}}}')
    tokens = rng.integers(3, small.VOCABULARY, 300).tolist()
    prompts = [tokens[:270], tokens[:40], *([token] for token in tokens[-12:])]
    logits = []
    for model in (genai.Model(config, **STRICT), genai.Model(config)):
        assert model._engine.is_paged
        engine(model).append([tokens[:200]])
        generator = engine(model)
        generator.append(prompts)
        generator.append([[7]] * len(prompts))
        logits.append(generator.logits(1))
        assert generator.computed_tokens() < 200
    assert_close(logits[:1], logits[1:], 1e-4 if cache == "float32" else 2e-3)


def test_generation_in_float16(rng, tmp_path):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    path = tmp_path / "model.onnx"
    onnx.save(float16.convert_float_to_float16(onnx.load(path), disable_shape_infer=True), path)
    models = genai.Model(tmp_path, **STRICT), genai.Model(tmp_path)
    generators = [genai.Generator(x, genai.GeneratorParams(x)) for x in models]
    for length in (20, 1, 1, 50, 1):
        tokens = rng.integers(3, small.VOCABULARY, length).tolist()
        for generator in generators:
            generator.append_tokens(tokens)
        assert cosine(*(generator.get_logits() for generator in generators)) > 0.9999


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_the_suite(name, rng):
    case = suite.Case(name) if name.startswith(suite.IMAGE_MODELS) else suite.Case(name, 2, 30)
    path, inputs = suite.model_path(name), case.inputs(rng, padded=True)
    expected = load(path).run(None, inputs)
    assert_close(load_on_device(path).run(None, inputs), expected, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_float16(name, rng):
    path = derived(f"{name}-fp16", lambda: in_float16(name))
    inputs = (suite.Case(name, 2, 20) if name == "minilm" else suite.Case(name)).inputs(rng)
    assert (
        cosine(load_on_device(path).run(None, inputs)[0], load(path).run(None, inputs)[0]) > 0.9999
    )


@pytest.mark.full
@pytest.mark.parametrize("name", ["fp32", "distilbert/distilgpt2"])
def test_generation_with_real_models(name):
    folder = language_models.built(name) if name == "fp32" else language_models.exported(name)
    assert_same_tokens(folder, prompts_for(folder)[1:2])
