"""Onward installs from git, and runs away from the checkout. This builds the last commit."""

import shutil
import subprocess
import sys

import pytest
from environments import Environment, assert_works

from support.paths import ROOT, TESTS


@pytest.mark.full
def test_installs_into_a_new_environment(tmp_path):
    environment = Environment.create(sys.executable, tmp_path)
    call = environment.call
    # With the same relative paths each time, ccache spares the second build.
    shared = {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path, "SKBUILD_BUILD_DIR": "build/wheel"}
    environment.variables |= shared | {"ONWARD_PROVIDERS": "none"}
    call("pip", "install", f"git+{ROOT.as_uri()}")
    assert_works(environment, "cpu", 1)

    job = [TESTS / "training/on_ranks/job.py", "none", tmp_path]
    call("pip", "install", "onnx==1.24.0", "onnxruntime==1.32.0", "scikit-build-core")
    environment.variables["PYTHONPATH"] = TESTS
    assert call("python", *job) == "rank 0 of 1 starts at 0\n"
    call("pip", "install", "onward[mpi]")
    assert "rank 1 of 2" in call("mpiexec", "-n", "2", environment.program("python"), *job)
    example = shutil.copytree(ROOT / "examples/provider", tmp_path / "example")
    call("pip", "install", "--no-build-isolation", example)
    assert "ExampleExecutionProvider: available" in call("onward", "providers")

    (binary,) = tmp_path.glob("env/lib/*/site-packages/onward/_core*.so")
    binary.write_bytes(binary.read_bytes() + b"\0")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        call("onward", "manifest", "--verify")
    assert f"{binary.name} has changed" in failure.value.output
