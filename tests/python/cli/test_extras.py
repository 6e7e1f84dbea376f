"""A missing extra is named with its `pip` line, before anything large is downloaded."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onward
import pytest
import tomllib
from onward import _extras, _model_folder, _providers, genai, quantization
from onward._cli import main

import onnx
from support.helpers import floats, parse
from support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
SMALL_FILES = {
    "text": {"tokenizer.json": {}},
    "chat": {"tokenizer.json": {}, "tokenizer_config.json": {"chat_template": "{{ 1 }}"}},
    "image": {"preprocessor_config.json": {}},
}
"""These are the repositories of the owner `hub`."""


def requirements(extra):
    return [each.partition(";")[0] for each in PROJECT[extra]]


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A Hub that has only small files. Any other use of it fails the test."""

    def fetch_if_present(address):
        *_, repository, name = address.split("/")
        if name not in SMALL_FILES[repository]:
            return None
        Path(name).write_text(json.dumps(SMALL_FILES[repository][name]))
        return Path(name)

    def refuse(*arguments, **_):
        pytest.fail(f"{arguments} was asked of the Hub before the check")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_model_folder, "_fetch_if_present", fetch_if_present)
    for name in ("hf_hub_download", "list_repo_files"):
        monkeypatch.setattr(f"huggingface_hub.{name}", refuse)
    for name in ("a.csv", "a.jsonl", "a.parquet", "a.txt", "a.npz", "a.wav"):
        Path(name).touch()
    Path("photos").mkdir()


@pytest.fixture
def hide(monkeypatch):
    def hidden(*modules):
        for module in modules:
            monkeypatch.setitem(sys.modules, module, None)
        _providers._plug_ins.cache_clear()

    yield hidden
    _providers._plug_ins.cache_clear()


@pytest.fixture
def model(rng):
    onnx.save(
        parse("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=floats(rng, 64, 64)),
        "m.onnx",
    )
    return "m.onnx"


def line_for(extra, module):
    return f"install the extra '{extra}' with: pip install \"{_extras.EXTRAS[extra][module]}\""


@pytest.mark.parametrize("extra", _extras.EXTRAS)
def test_the_table_is_pyprojects(extra):
    assert sorted(_extras.EXTRAS[extra].values()) == sorted(requirements(extra))


def test_the_engine_names_the_packages_of_the_other_extras():
    sources = {
        "cuda": "src/providers/gpu/drivers/cuda/api.cpp",
        "cuda12": "src/providers/gpu/drivers/cuda/api.cpp",
        "mpi": "src/training/parallel/mpi_library.cpp",
    }
    assert {extra for extra in PROJECT if PROJECT[extra]} == {*_extras.EXTRAS, *sources}
    for extra, path in sources.items():
        source = re.sub(r'"\n\s*"', "", (ROOT / path).read_text()).replace("\\", "")
        packages = " ".join(f'"{each}"' for each in requirements(extra))
        assert f"the extra '{extra}' with: pip install {packages}" in source


def test_nothing_asks_an_index_for_onward():
    patterns = ("*.md", "docs/*.md", "python/**/*.py", "src/**/*.cpp", "src/**/*.h")
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    asks = re.compile(r"""pip install (-U )?\\?["']?onward(\[|["'`\s])""")
    assert [path for path in paths if asks.search(path.read_text())] == []


@pytest.mark.parametrize(
    ("command", "extra", "module"),
    [
        ("generate hub/chat Hello", "genai", "tokenizers"),
        ("generate hub/chat Hello --regex a", "genai", "llguidance"),
        ("chat hub/chat", "genai", "tokenizers"),
        ("chat hub/chat", "genai", "jinja2"),
        ("transcribe hub/text a.wav", "genai", "soundfile"),
        ("transcribe hub/text a.wav", "genai", "soxr"),
        *(("serve hub/chat --port 0", "serve", module) for module in _extras.EXTRAS["serve"]),
        ("run hub/text Hello", "train", "tokenizers"),
        ("run hf://hub/image/model.onnx cat.png", "train", "PIL"),
        *(
            (f"{start} {rest}", extra, module)
            for start, between in (("train", ""), ("quantize -o out", "--data"))
            for rest, extra, module in (
                (f"hub/text {between} a.csv", "train", "tokenizers"),
                (f"hub/chat {between} a.txt", "train", "tokenizers"),
                (f"hub/chat {between} a.jsonl", "train", "jinja2"),
                (f"hub/text {between} a.parquet", "train", "pyarrow"),
                (f"hub/image {between} a.csv", "train", "PIL"),
                (f"hub/image {between} photos", "train", "PIL"),
                (f"hub/text {between} a.npz --plot a.png", "plot", "matplotlib"),
            )
        ),
        ("check webgpu", "webgpu", "onnxruntime_ep_webgpu"),
        ("chat hub/chat --provider webgpu --strict-providers", "webgpu", "onnxruntime_ep_webgpu"),
    ],
)
def test_each_command(command, extra, module, hide, cli):
    hide(module)
    assert line_for(extra, module) in cli(*command.split(), status=1)


def test_onnxruntime_is_looked_for_first(hide, cli):
    hide("onnxruntime")
    assert "pip install onnxruntime" in cli("bench", "hub/text", "--against=onnxruntime", status=1)


@pytest.mark.parametrize(
    ("call", "extra", "module"),
    [
        (lambda: genai.load("hub/chat"), "genai", "tokenizers"),
        (lambda: onward.Predictor("hub/text"), "train", "tokenizers"),
        (lambda: onward.Predictor("hub/image"), "train", "PIL"),
        (lambda: quantization.quantize("hub/text", "out.onnx", "a.csv"), "train", "tokenizers"),
    ],
)
def test_each_function(call, extra, module, hide):
    hide(module)
    with pytest.raises(ImportError, match=re.escape(line_for(extra, module))):
        call()


def test_the_line_has_all_that_is_missing(hide, cli):
    hide("tokenizers", "soxr")
    assert 'pip install "tokenizers>=0.20" "soxr>=0.3.5"\n' in cli("chat", "hub/chat", status=1)


def test_a_session_goes_on_without_webgpu(hide, model):
    hide("onnxruntime_ep_webgpu")
    with pytest.warns(UserWarning, match="is left out; install the extra 'webgpu' with") as caught:
        session = onward.InferenceSession(model, providers=[_providers.WEBGPU])
    assert caught[0].filename == __file__
    assert session.get_providers() == [_providers.CPU]


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx",
        "info m.onnx",
        "bench m.onnx --runs 1",
        "profile m.onnx",
        "compare m.onnx",
        "optimize m.onnx -o out.onnx",
        "quantize m.onnx -o out.onnx --data data.npz",
        "train m.onnx data.npz",
        "train m.onnx data.csv",
    ],
)
def test_numbers_need_no_extra(command, hide, model, rng):
    np.savez("data.npz", x=floats(rng, 40, 64), labels=rng.integers(0, 2, 40))
    rows = [[*(f"x{i}" for i in range(64)), "label"], *20 * [65 * ["0"], 65 * ["1"]]]
    Path("data.csv").write_text("\n".join(map(",".join, rows)))
    hide(*(module for modules in _extras.EXTRAS.values() for module in modules))
    assert main(command.split()) == 0
