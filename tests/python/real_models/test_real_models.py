"""The benchmark's models agree with onnxruntime, and fuse. `./dev models` exports them."""

import collections
import subprocess
import sys

import pytest
from onward import _core

import onnx
from models import derived, real_transformers, suite
from support.helpers import LEVELS, assert_close, cosine, launched, load, run_onnxruntime
from support.paths import ROOT

pytestmark = pytest.mark.full

MODELS = ["minilm", *(name + suffix for name in suite.EXPORTED for suffix in ("", "-dynamo"))]
LAYERS = {"minilm": 6, "bert": 12, "vit": 12}


def cases_of(name):
    if name.startswith(suite.IMAGE_MODELS):
        return [suite.Case(name, batch) for batch in (1, 3)]
    return [suite.Case(name, *shape) for shape in ((1, 1), (1, 16), (5, 37), (2, 130), (1, 512))]


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(name, rng):
    path = suite.model_path(name)
    sessions = [load(path, level) for level in LEVELS]
    for case in cases_of(name):
        inputs = case.inputs(rng, padded=case.batch > 1)
        expected = run_onnxruntime(path, inputs)
        for session in sessions:
            assert_close(session.run(None, inputs), expected, 1e-4)


@pytest.mark.parametrize("name", suite.EXTENDED)
def test_other_architectures_agree_with_onnxruntime(name):
    path, inputs = suite.model_path(name), suite.example_inputs(name)
    assert_close(load(path).run(None, inputs), run_onnxruntime(path, inputs), 1e-4)


@pytest.mark.filterwarnings("ignore:precision")
@pytest.mark.parametrize("case", suite.CASES, ids=str)
def test_bf16_stays_close(case, rng):
    path, inputs = suite.model_path(case.model), case.inputs(rng)
    session = load(path, precision="bf16")
    assert cosine(session.run(None, inputs)[0], run_onnxruntime(path, inputs)[0]) >= 0.999


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2"])
def test_a_qdq_model_stays_in_codes(name, rng):
    path, inputs = derived.static_int8(name), suite.Case(name).inputs(rng)
    session = load(path)
    assert cosine(session.run(None, inputs)[0], run_onnxruntime(path, inputs)[0]) >= 0.995
    ops = collections.Counter(launched(session, inputs))
    assert ops["QuantizeLinear"] + ops["DequantizeLinear"] + ops["FusedChain"] + ops["Add"] <= 5


@pytest.mark.filterwarnings("ignore:precision")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_number_of_threads_changes_no_bit(precision, rng):
    cases = [(suite.model_path(c.model), c.inputs(rng, padded=c.batch > 1)) for c in suite.CASES]
    if precision == "fp32":
        cases += [(suite.model_path(name), suite.example_inputs(name)) for name in suite.EXTENDED]
        cases.append((derived.static_int8("resnet50"), suite.Case("resnet50").inputs(rng)))
        cases.append((derived.dynamic_int8("bert"), suite.Case("bert", 1, 128).inputs(rng)))
    for path, inputs in cases:
        sessions = (load(path, intra_op_num_threads=n, precision=precision) for n in (1, 2, 3, 8))
        assert len({session.run(None, inputs)[0].tobytes() for session in sessions}) == 1, path


@pytest.mark.parametrize("name", MODELS)
def test_fuses(name, rng):
    ops = collections.Counter(launched(load(suite.model_path(name)), cases_of(name)[1].inputs(rng)))
    if layers := LAYERS.get(name.removesuffix("-dynamo")):
        assert (ops["Attention"], ops["LayerNormalization"]) == (layers, 2 * layers + 1)
        assert not ops.keys() & {"MatMul", "Softmax", "Gelu", "Erf", "Div"}
        assert ops["Add"] + ops["Transpose"] <= 4
    else:
        assert ops.keys() <= {"Conv", "Separable", "MaxPool", "ReduceMean", "Linear", "Transpose"}
        assert ops["Transpose"] <= 2


@pytest.mark.parametrize("name", ["minilm", "resnet18", "mobilenetv2-dynamo", "vit"])
def test_its_optimized_file_runs_on_onnxruntime(name, rng, tmp_path):
    path, saved = suite.model_path(name), tmp_path / "optimized.onnx"
    load(path, optimized_model_filepath=saved)
    onnx.checker.check_model(saved, full_check=True)
    inputs = cases_of(name)[1].inputs(rng)
    assert_close(run_onnxruntime(saved, inputs), run_onnxruntime(path, inputs), 1e-4)


@pytest.mark.parametrize(
    "name", ["minilm fp16", "minilm contrib", "bert contrib", *suite.ENCODER_DECODERS]
)
def test_other_transformers_agree_with_onnxruntime(name):
    path, inputs = real_transformers.cases()[name]
    expected = run_onnxruntime(path, inputs)
    for level in LEVELS:
        session = load(path, level)
        # onnxruntime rounds to float16 at more places, by up to 5e-4 each time.
        assert_close(session.run(None, inputs), expected, 5e-3 if "fp16" in name else 1e-4)
    assert "Attention" in launched(session, inputs)
    if "contrib" in name:
        assert "com.microsoft.SkipLayerNormalization" in _core.summarize(path)["operators"]


def test_float16_is_no_further_from_float32_than_on_onnxruntime():
    cases = real_transformers.cases()
    path, inputs = cases["minilm fp16"]
    (exact,) = run_onnxruntime(*cases["minilm fp32"])
    (ours,), (theirs,) = load(path).run(None, inputs), run_onnxruntime(path, inputs)
    assert abs(ours - exact).mean() <= abs(theirs - exact).mean()


def test_the_example_ranks_the_relevant_sentence_first():
    example = ROOT / "examples" / "rank_sentences.py"
    lines = subprocess.check_output([sys.executable, example, "A sleepy pet"], text=True).split(
        "\n"
    )
    assert "The cat slept" in lines[2]
