"""Programs and products that use onnxruntime's native library give the same on Onward's."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import onnx
from harness.native_clients import build_with, cached, real_library
from models import llama, real_quantized, suite
from ort_library.libraries import CLIENTS, HEADERS, ONWARD_EXEC, WHEELS, libraries  # noqa: F401
from support import small_language_models as small
from support.helpers import assert_close, parse

pytestmark = pytest.mark.full

SCRIPTS = Path(__file__).with_name("clients")
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
PHONEMES = "ðə fˈɛɹi wʌz lˈeɪt, sˌoʊ wiː wˈɑːtʃt ðə ɡˈʌlz."  # noqa: RUF001


@pytest.fixture
def ours(libraries):  # noqa: F811
    return libraries[0]


@pytest.fixture
def theirs(libraries):  # noqa: F811
    return libraries[1]


def linked_to_onnxruntime(name, *flags):
    source = CLIENTS / f"{name}.cpp"

    def build(folder):
        strict = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-isystem", HEADERS]
        build_with("c++", *strict, *flags, source, real_library(), "-o", folder / name)

    return cached(name, [source, HEADERS / "onnxruntime_c_api.h", *flags], build) / name


def test_onward_exec_runs_a_program_that_was_linked_to_onnxruntime(ours, theirs):
    tokens = real_quantized.tokenized([real_quantized.SENTENCES[5]])["input_ids"][0]
    command = [linked_to_onnxruntime("embed"), suite.model_path("minilm"), *tokens]
    # The real library can be found in both runs, as it could where the program is installed.
    found = {"LD_LIBRARY_PATH": theirs.path.parent}
    own_build, actual = ours.run(*ONWARD_EXEC, *command, **found).stdout.splitlines()
    their_build, expected = theirs.run(*command, **found).stdout.splitlines()
    assert "Onward" in own_build
    assert "Onward" not in their_build
    assert len(expected.split()) == 384 * len(tokens)
    assert_close([np.float32(actual.split())], [np.float32(expected.split())], 1e-4)


def test_sherpa_onnx_speaks(ours, theirs, tmp_path):
    config = json.loads(Path(hf_hub_download(VOICE[0], VOICE[1] + ".json")).read_bytes())
    rate = config["audio"]["sample_rate"]
    tokens = "".join(f"{symbol} {ids[0]}\n" for symbol, ids in config["phoneme_id_map"].items())
    (tmp_path / "tokens.txt").write_bytes(tokens.encode())
    model = onnx.load(hf_hub_download(*VOICE))
    # sherpa-onnx reads from the model's metadata what Piper keeps in a file beside it.
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    facts |= {"has_espeak": "1", "n_speakers": "1", "sample_rate": str(rate)}
    onnx.helper.set_model_props(model, facts)
    onnx.save(model, tmp_path / "voice.onnx")

    def speech(library, **environment):
        command = [SCRIPTS / "with_sherpa_onnx.py", tmp_path, PHONEMES, tmp_path / "speech.npy"]
        library.run(sys.executable, *command, PYTHONPATH=WHEELS, **environment)
        return np.load(tmp_path / "speech.npy")

    # Its wheel has a copy of onnxruntime, which its RPATH finds ahead of LD_LIBRARY_PATH.
    expected = speech(theirs)
    assert len(expected) > rate
    assert expected.std() > 0.01
    assert_close([speech(ours, LD_PRELOAD=ours.path)], [expected], 5e-3)


def test_onnxruntime_genai_generates(ours, theirs, rng, tmp_path):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    prompt = rng.integers(3, small.VOCABULARY, 9)

    def generated(library):
        # Its package takes the library from that of onnxruntime, so this one holds nothing else.
        site = tmp_path / f"site-{library.is_onward}"
        (site / "onnxruntime/capi").mkdir(parents=True)
        (site / "onnxruntime/__init__.py").touch()
        (site / "onnxruntime/capi/libonnxruntime.so.1").symlink_to(library.path)
        command = [SCRIPTS / "with_genai.py", tmp_path, site / "result.npz", *prompt]
        library.run(sys.executable, *command, PYTHONPATH=site)
        with np.load(site / "result.npz") as result:
            return [result["tokens"], result["logits"]]

    expected = generated(theirs)
    assert len(expected[0]) == len(prompt) + 12
    assert_close(generated(ours), expected, 1e-4)


@pytest.fixture
def extensions(tmp_path):
    """Return onnxruntime-extensions' library, and a model that has one of its operators."""
    model = parse(
        """(string[n] x) => (string[n] y) {
        upper = ai.onnx.contrib.StringUpper(x)
        y = StringConcat(upper, x) }""",
        20,
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.contrib", 1))
    onnx.save(model, tmp_path / "model.onnx")
    (library,) = WHEELS.glob("onnxruntime_extensions/_extensions_pydll*.so")
    return library, tmp_path / "model.onnx"


def test_an_operator_of_onnxruntime_extensions_through_the_table(ours, theirs, extensions):
    client = linked_to_onnxruntime("with_operators", "-shared", "-fPIC")
    script = """import ctypes, os, sys
sys.exit(ctypes.PyDLL(sys.argv[1]).print_result(*map(os.fsencode, sys.argv[2:])))"""
    for library in (theirs, ours):
        command = [sys.executable, "-c", script, client, *extensions, "Tulips"]
        done = library.run(*command, LD_LIBRARY_PATH=library.path.parent)
        assert done.stdout == "TULIPSTulips\n"


def test_an_operator_of_onnxruntime_extensions_from_python(ours, theirs, extensions):
    script = """import sys, numpy, {} as ort
options = ort.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
(y,) = ort.InferenceSession(sys.argv[2], options).run(None, dict(x=numpy.array(sys.argv[3:])))
print(y.tolist())"""
    for library, module in ((theirs, "onnxruntime"), (ours, "onward")):
        done = library.run(sys.executable, "-c", script.format(module), *extensions, "Tulips", "")
        assert done.stdout == "['TULIPSTulips', '']\n"
