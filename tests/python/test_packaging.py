"""Onward installs and runs away from the checkout. These build the last commit, not later edits."""

import os
import subprocess
import venv
from pathlib import Path

import pytest
from helpers import parse

import onnx

pytestmark = pytest.mark.full

REPOSITORY = f"git+{Path(__file__).parents[2].as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installs_into_a_new_environment(source, tmp_path):
    # With the same relative paths each time, ccache spares the second build.
    shared = {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path, "SKBUILD_BUILD_DIR": "build/wheel"}
    environment = {**os.environ, **shared}

    def call(program, *arguments):
        command = [tmp_path / "env" / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    venv.create(tmp_path / "env", with_pip=True)
    package = REPOSITORY
    if source == "wheel":
        call("pip", "wheel", "--no-deps", REPOSITORY)
        (package,) = tmp_path.glob("onward-*.whl")
    call("pip", "install", package)

    onnx.save(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    (tmp_path / "x.json").write_text("[-1, 2]")
    assert '"data": [0.0, 2.0]' in call("onward", "run", "m.onnx", "-i", "x.json", "--json")
    assert str(tmp_path) in call("python", "-c", "import onward; print(onward.__file__)")
    probe = "import onnxruntime, importlib.metadata as m; print(m.version('onnxruntime'))"
    assert call("onward", "exec", "-c", probe) == "1.32.0\n"
    probe = "import onnxruntime_genai as og; print(og.Generator.__module__)"
    assert call("onward", "exec", "-c", probe) == "onward.genai\n"
