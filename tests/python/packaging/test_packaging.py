"""Onward installs and runs away from the checkout. These build the last commit, not later edits."""

import json
import os
import shutil
import subprocess
import venv

import pytest

import onnx
from support.helpers import parse
from support.paths import ROOT

pytestmark = pytest.mark.full

REPOSITORY = f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "providers", "label"), [("wheel", "", "cpu.cuda.dml.opencl"), ("git", "none", "cpu")]
)
def test_installs_into_a_new_environment(source, providers, label, tmp_path):
    # With the same relative paths each time, ccache spares the second build.
    shared = {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path, "SKBUILD_BUILD_DIR": "build/wheel"}
    environment = os.environ | shared | ({"ONWARD_PROVIDERS": providers} if providers else {})

    def call(program, *arguments):
        command = [tmp_path / "env" / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    venv.create(tmp_path / "env", with_pip=True)
    package = REPOSITORY
    if source == "wheel":
        call("pip", "wheel", "--no-deps", REPOSITORY)
        (package,) = tmp_path.glob(f"onward-*+{label}-*.whl")
    call("pip", "install", package)

    onnx.save(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    (tmp_path / "x.json").write_text("[-1, 2]")
    assert '"data": [0.0, 2.0]' in call("onward", "run", "m.onnx", "-i", "x.json", "--json")
    assert str(tmp_path) in call("python", "-c", "import onward; print(onward.__file__)")
    probe = "import onnxruntime, importlib.metadata as m; print(m.version('onnxruntime'))"
    assert call("onward", "exec", "-c", probe) == "1.32.0\n"
    assert "Usage: onward-test-runner" in call("onward-test-runner", "--help")
    probe = "import onnxruntime_genai as og; print(og.Generator.__module__)"
    assert call("onward", "exec", "-c", probe) == "onward.genai\n"

    manifest = json.loads(call("onward", "manifest", "--json"))
    probe = "import importlib.metadata as m; print(m.version('onward'), end='')"
    assert manifest["version"] == call("python", "-c", probe)
    assert manifest["version"].endswith(f"+{label}")
    assert (
        manifest["commit"]
        == subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    )
    statuses = json.loads(call("onward", "providers", "--json"))
    assert [each["name"] for each in statuses] == manifest["providers"]
    assert len(statuses) == len(label.split("."))
    assert call("onward", "manifest", "--verify").count("is intact") == 5
    probe = "import ctypes; ctypes.CDLL('libonnxruntime.so').OrtGetApiBase()\n"
    probe += "print(open('/proc/self/maps').read())"
    assert "site-packages/onward/lib/libonward.so.1" in call("onward", "exec", "-c", probe)

    job = [ROOT / "tests/python/training/on_ranks/job.py", "none", tmp_path]
    call("pip", "install", "onnx==1.24.0", "onnxruntime==1.32.0")
    environment["PYTHONPATH"] = ROOT / "tests/python"
    assert call("python", *job) == "rank 0 of 1 starts at 0\n"
    if source == "wheel":
        call("pip", "install", f"{package}[mpi]")
        assert "rank 1 of 2" in call("mpiexec", "-n", "2", tmp_path / "env/bin/python", *job)
        call("pip", "install", "scikit-build-core")
        example = shutil.copytree(ROOT / "examples/provider", tmp_path / "example")
        call("pip", "install", "--no-build-isolation", example)
        assert "ExampleExecutionProvider: available" in call("onward", "providers")
    (binary,) = tmp_path.glob("env/lib/*/site-packages/onward/_core*.so")
    binary.write_bytes(binary.read_bytes() + b"\0")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        call("onward", "manifest", "--verify")
    assert f"{binary.name} has changed" in failure.value.output
