"""Each snippet of the docs runs, among the files and names that it speaks of."""

import json
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onward
import pytest
import soundfile
from snippets import PAGES, ROOT, SNIPPETS, commands, succeed, written_in

import onnx
from models import recordings
from native.test_native import prefix  # noqa: F401
from support import small_language_models as small
from support import small_safetensors
from support.gpus import on_cuda_double, on_dml_interpreter
from support.helpers import floats, parse, with_domain
from support.servers import serve
from support.training_models import bert, sentences
from with_pytorch.test_pytorch import HOME as TORCH

PRELUDE = """
import threading, types, numpy as np, onward as ort
from onward import training
x, y = np.ones((8, 4), "f"), np.zeros(8, int)
images, batches, options = np.ones((1, 3, 224, 224), "f"), [(x, y)], ort.SessionOptions()
"""
BOUND = """
session = ort.InferenceSession("model.onnx", providers=ort.get_available_providers())
y = np.ones((8, 3), "f")
"""
CONTEXTS = {
    "torch_tensor": BOUND + "torch_tensor = x",
    # PyTorch needs a real GPU. DLPack is the same from either side.
    "cuda_tensor": BOUND
    + "cuda_tensor, torch = ort.OrtValue.ortvalue_from_numpy(x, 'cuda'), ort.OrtValue",
    "torch.nn": "import torch; module = torch.nn.Linear(4, 3)",
    "snake_gradient": "model = 'vocoder.onnx'; options.register_operator("
    "'com.example', 'Snake', lambda x: x + np.sin(x) ** 2, keeps_shape=True)",
}
"""A snippet that contains one of these words is preceded by that code."""

NOT_OURS = {"DirectML.h", "onnx/"}
"""These look like paths in the repository, but name a vendor's header and a folder of a model."""

INSTALLS = re.compile(r"sudo |pip |cmake |\./dev ")
IS_SLOW = re.compile(r"hf://|Xenova/|HuggingFaceTB/|openai/whisper|onward check|pytest|torch\.nn")


def cases(snippets):
    def marks(text):
        return [pytest.mark.full] if IS_SLOW.search(text) else []

    return [pytest.param(each, id=str(each), marks=marks(each.text)) for each in snippets]


@pytest.fixture
def folder(snippet, rng, tmp_path):
    """A folder with each file that the docs name."""
    graph = """(float[batch, 4] x) => (float[batch, 3] y) {
        a = Mul(x, "embeddings.scale") h = MatMul(a, v) t = Tanh(h) y = MatMul(t, w) }"""
    model = parse(
        graph, w=floats(rng, 4, 3), v=floats(rng, 4, 4), **{"embeddings.scale": floats(rng, 4)}
    )
    if "pixel_values" in snippet.text:
        model = parse(
            "(float[n, 3, h, w] pixel_values) => (y) { y = GlobalAveragePool(pixel_values) }"
        )
    graph = "(float[n, 4] x) => (y) { a = MatMul(x, w) y = com.example.Snake(a) }"
    vocoder = with_domain(parse(graph, w=floats(rng, 4, 4)))
    for name, each in {"model": model, "vocoder": vocoder, "encoder": bert(rng)}.items():
        onnx.save(each, tmp_path / f"{name}.onnx")
    np.save(tmp_path / "cat.npy", floats(rng, 1, 3, 8, 8))
    np.savez(tmp_path / "data.npz", x=floats(rng, 400, 4), labels=rng.integers(0, 3, 400))
    np.savez(tmp_path / "reviews.npz", **sentences(rng, 40) | {"labels": rng.integers(0, 2, 40)})
    (tmp_path / "notes.txt").write_text(20 * "These notes say the same in each of their lines.\n")
    small.reciter(tmp_path / "smollm2", "Hi.")
    small_safetensors.llama(tmp_path / "original", rng)
    soundfile.write(tmp_path / "talk.flac", recordings.sentence("forward"), recordings.RATE)
    for name in ("script.py", "serve.py", "uvicorn.py"):
        (tmp_path / name).write_text(
            "import onnxruntime; onnxruntime.InferenceSession('model.onnx')"
        )
    (script,) = (each for each in written_in("python") if each.page == "parallel")
    (tmp_path / "train.py").write_text(PRELUDE + script.text)
    for name in (".venv", "bench", "examples", "tests", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


def devices_for(text, folder):
    if "cuda" in text.lower():
        return on_cuda_double(folder)
    return on_dml_interpreter(folder) if "dml" in text.lower() else {}


@pytest.mark.parametrize("snippet", cases(written_in("python")))
def test_python(snippet, folder):
    context = "".join(code + "\n" for word, code in CONTEXTS.items() if word in snippet.text)
    python, more = sys.executable, devices_for(snippet.text, folder)
    if "torch.nn" in snippet.text:
        python, more = TORCH / "bin/python", {"PYTHONPATH": Path(onward.__file__).parents[1]}
    strict = "import warnings; warnings.filterwarnings('error', 'the provider')\n"
    code = strict + PRELUDE + context + snippet.text
    if "OpenAI" not in code:
        succeed([python, "-c", code], folder, **more)
        return
    with serve(folder / "smollm2") as server:
        assert succeed([python, "-c", code.replace(":8000", f":{server.port}")], folder) == "Hi.\n"


@pytest.mark.parametrize("snippet", cases(x for x in commands() if not INSTALLS.match(x.text)))
def test_command(snippet, folder, request):
    command, more = snippet.text, devices_for(snippet.text, folder)
    if command.startswith("onward serve"):
        names = command.split("#")[0].split()[2:]
        with serve(*(folder / x if x.startswith(".") else x for x in names)) as server:
            assert server.ask("/")[0] == 200
        return
    if "--resume" in command:
        command = f"{command.replace('--resume', '')}; {command}"
    if "onward check" in command:
        command += " --quick"  # Timing full-size models would take an emulated device hours.
    if "on_gpu" in command:
        command += " --collect-only"  # The same holds here. test_gpus.py runs the smaller checks.
    if "onward-test-runner" in command:
        command += " --skip tests/python/operators/onnx_exclusions.txt"
    if "pkg-config" in command:
        shutil.copy(ROOT / "examples/native/classify.c", folder / "app.c")
        more["PKG_CONFIG_PATH"] = next(request.getfixturevalue("prefix").glob("**/pkgconfig"))
    succeed(command, folder, **more)


@pytest.mark.setup
@pytest.mark.parametrize("page", sorted({x.page for x in commands() if INSTALLS.match(x.text)}))
def test_installing_and_building(page, tmp_path):
    """The slow commands of `./dev` only print their help. test_packages.py installs from dist/."""
    clone, home = tmp_path / "onward", tmp_path / "home"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    venv.create(home, with_pip=True)
    lines = [x.text.split("#")[0] for x in commands() if x.page == page and INSTALLS.match(x.text)]
    script = "\n".join(line for line in lines if "dist/" not in line).replace("~/", f"{home}/")
    script = re.sub(r"\./dev (test|bench|package)", r"./dev \1 --help", script)
    script = f'. {home}/bin/activate; sudo() {{ "$@" --simulate; }}\n{script}'
    succeed(script, clone, CCACHE_BASEDIR=tmp_path, SKBUILD_BUILD_DIR="build/wheel")


@pytest.mark.parametrize("snippet", cases(written_in("cpp")))
def test_cpp(snippet, folder, prefix):  # noqa: F811
    """Each C++ snippet is built with the docs' CMake snippet."""
    include, body = snippet.text.split("\n", 1)
    kind, source = "add_library(app SHARED app.cpp)", snippet.text
    if "ONWARD_OPERATORS" not in body:
        kind = "add_executable(app app.cpp)"
        source = f"""{include}\n#include <cstdio>
            template <class T> void use(const T&) {{ std::puts("used"); }}
            int main() {{ std::vector<float> pixels(3 * 224 * 224);
            const std::vector<int32_t> prompt = {{{small.tokens_of("^")[0]}}}; {body} }}"""
    (lists,) = written_in("cmake")
    (folder / "app.cpp").write_text(source)
    start = "cmake_minimum_required(VERSION 3.25)\nproject(app CXX)"
    (folder / "CMakeLists.txt").write_text(f"{start}\n{kind}\n{lists.text}")
    succeed(f"cmake -B out -G Ninja -DCMAKE_PREFIX_PATH='{prefix}'; cmake --build out", folder)
    if source != snippet.text:
        assert "used" in succeed("out/app", folder)
        return
    options = onward.SessionOptions()
    options.register_custom_ops_library(folder / "out/libapp.so")
    model = with_domain(parse("(float[1] x) => (y) { y = com.example.Twice(x) }"))
    assert onward.InferenceSession(model.SerializeToString(), options).run(None, {"x": [2]})[0] == 4


@pytest.mark.parametrize("snippet", cases(written_in("json")))
def test_a_trainers_settings(snippet, folder):
    config = onward._config.session_config(onward.SessionOptions())
    trainer = onward._core.Trainer(str(folder / "encoder.onnx"), config, snippet.text, None)
    assert trainer.figures()["learning_rate"] == json.loads(snippet.text)["optimizer"]["lr"]


def test_quotations_are_true():
    def squeezed(text):
        return " ".join(text.split())

    (entry_point,) = written_in("toml")
    quotations = [(entry_point, "examples/provider/pyproject.toml")]
    for snippet, source in quotations + [(x, x.source) for x in SNIPPETS if x.source]:
        parts = map(re.escape, map(squeezed, re.split(r"(?m)^ *\.\.\.$", snippet.text)))
        assert re.search(".*".join(parts), squeezed((ROOT / source).read_text())), snippet


def test_no_snippet_is_left_out():
    """A block with no language is a drawing, and one in `text` is output."""
    assert {x.language for x in SNIPPETS} == {
        "",
        "cmake",
        "cpp",
        "json",
        "python",
        "sh",
        "text",
        "toml",
        "xml",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles]


@pytest.fixture(scope="module")
def tree():
    """Each file and folder of the repository, as an absolute path from its root."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    files = [Path("/", name) for name in succeed(listing, ROOT).splitlines()]
    return {*files, *(folder for file in files for folder in file.parents)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_paths_that_a_page_names_exist(page, tree):
    """A path may leave out its first folders, and `*` or a word in capitals stands for any name."""
    text = page.read_text()
    folders = {path.parent.name for path in tree}
    named = set(re.findall(r"(?<![\w./-])(?:src|tests|bench|tools|examples)/[\w./*{,}-]*\w", text))
    for quoted in re.findall(r"`([\w.*/]+)`", text):
        is_source = re.fullmatch(r"[\w/]+\.(h|hpp|cpp|inc|py|cmake)", quoted)
        if is_source or ("/" in quoted and quoted.split("/")[0] in folders - {"", "onward"}):
            named.add(quoted)
    patterns = {name: re.sub(r"\b[A-Z]{3,}\b|{.*}", "*", name) for name in named - NOT_OURS}
    assert [x for x, pattern in patterns.items() if not any(p.match(pattern) for p in tree)] == []
