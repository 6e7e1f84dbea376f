"""Standing in for onnxruntime: its names, and `import onnxruntime` itself."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import onward
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

from support.paths import ROOT

MIGRATING = (ROOT / "docs" / "migrating.md").read_text()
CLASSES = [
    "InferenceSession",
    "SessionOptions",
    "RunOptions",
    "IOBinding",
    "OrtValue",
    "OrtDevice",
    "NodeArg",
    "ModelMetadata",
]
CLASSES += ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"]

PROBE = """
import importlib.metadata, importlib.util, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
import onward
assert ort.InferenceSession is onward.InferenceSession
assert InvalidArgument is onward.errors.InvalidArgument
assert importlib.util.find_spec("onnxruntime")
assert not importlib.util.find_spec("onnxruntime.training")
print(ort.__version__, importlib.metadata.version("onnxruntime"), *sys.argv[1:])
"""
PROBED = f"{onnxruntime.__version__} {onnxruntime.__version__}"


def public(thing):
    return {
        name for name in (*dir(thing), *getattr(thing, "__annotations__", ())) if name[0] != "_"
    }


def run(*arguments, **keywords):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **keywords
    )
    return result.stdout.strip() if result.returncode == 0 else result.stderr


def test_each_of_onnxruntimes_names_is_present_or_listed_with_a_reason():
    # This runs in a new process, since other tests' imports add submodules to the package.
    lacking = {
        name
        for name in run("-c", "import onnxruntime; print(*dir(onnxruntime))").split()
        if name[0] != "_"
    } - public(onward)
    for name in CLASSES:
        theirs, ours = public(getattr(onnxruntime, name)), public(getattr(onward, name))
        lacking |= {f"{name}.{member}" for member in theirs - ours - {"name", "value"}}
    table = MIGRATING.partition("## What is missing")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*`) \| \S.* \|$", table)
    assert {name for row in rows for name in re.findall(r"`([\w.]+)`", row)} == lacking


def test_each_of_its_exceptions_is_present():
    classes = inspect.getmembers(onnxruntime_pybind11_state, inspect.isclass)
    assert {name for name, each in classes if issubclass(each, Exception)} <= set(
        onward.errors.__all__
    )


@pytest.mark.parametrize("name", CLASSES[:6])
def test_methods_have_its_parameters_and_a_docstring(name):
    for member in public(getattr(onward, name)):
        ours, theirs = (getattr(getattr(m, name), member, None) for m in (onward, onnxruntime))
        if inspect.isfunction(ours):
            assert ours.__doc__, member
        if inspect.isfunction(theirs):
            assert list(inspect.signature(ours).parameters) == list(
                inspect.signature(theirs).parameters
            )


def test_exec_runs_a_script_or_a_module_with_its_arguments(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    for program in (["probe.py"], ["-m", "probe"], ["-c", PROBE]):
        assert (
            run("-m", "onward", "exec", *program, "--help", "-m", cwd=tmp_path)
            == f"{PROBED} --help -m"
        )
    assert subprocess.call([sys.executable, "-m", "onward", "exec", "-c", "exit(7)"]) == 7
    assert "expected a program" in run("-m", "onward", "exec")


@pytest.mark.skipif(sys.platform == "win32", reason="needs scripts that name their interpreter")
def test_exec_finds_a_command_on_the_path(tmp_path, monkeypatch):
    scripts = {
        "speak": f"#!/elsewhere/python -E\n{PROBE}",
        "wrapper": f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/bin/speak" "$@"',
    }
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    for name, text in scripts.items():
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)
        (tmp_path / name).mkdir()  # A folder of that name is no script.
        assert run("-m", "onward", "exec", name, "--help", cwd=tmp_path) == f"{PROBED} --help"
    assert "no script 'absent', here or on PATH" in run("-m", "onward", "exec", "absent")


@pytest.fixture
def bare(tmp_path):
    """Keywords of `run` that, with Python's flag -S, leave the real package out of reach."""
    for module in (np, ml_dtypes, onward):
        folder = Path(module.__file__).parent
        for part in folder.parent.glob(f"{folder.name}*"):
            (tmp_path / part.name).symlink_to(part)
    return {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}}


def test_it_works_where_the_real_package_is_not_installed(bare):
    assert "No module named 'onnxruntime'" in run("-S", "-c", PROBE, **bare)
    assert (
        run("-S", "-c", "import onward.compat; onward.compat.install()" + PROBE, **bare) == PROBED
    )


def test_child_processes_get_it_too(tmp_path):
    (tmp_path / "parent.py").write_text(f"""
import multiprocessing, subprocess, sys
import onward.compat

if __name__ == "__main__":
    onward.compat.install()
    subprocess.run([sys.executable, "-c", {PROBE!r}], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(eval, ["__import__('onnxruntime').__onward__"]))
""")
    assert run(tmp_path / "parent.py") == f"{PROBED}\n{onward.__version__}"


@pytest.mark.parametrize(
    "code",
    [
        "import onnxruntime.quantization",
        "from onnxruntime import quantization",
        "from onnxruntime.quantization import quantize_dynamic",
        "from onnxruntime.transformers import optimizer",
        "import onnxruntime.tools.symbolic_shape_infer",
    ],
)
def test_a_tool_says_what_to_install_if_the_real_package_is_not_there(code, bare):
    printed = run("-S", "-c", f"import onward.compat; onward.compat.install(); {code}", **bare)
    assert re.search(r"Error: .* takes onnxruntime\.\w+.* Run `pip install onnxruntime", printed)
    assert "`onward quantize`" in printed


def test_optimum_gets_its_types_without_the_real_package(bare):
    code = """import onward.compat; onward.compat.install()
from onnxruntime.transformers.io_binding_helper import TypeHelper
print(TypeHelper.ort_type_to_numpy_type("tensor(float16)").__name__)"""
    assert run("-S", "-c", code, **bare) == "float16"


@pytest.mark.parametrize(
    "code",
    [
        "import onnxruntime.training",
        "from onnxruntime import datasets",
        "import onnxruntime; onnxruntime.ModelCompiler",
    ],
)
def test_a_part_that_onward_lacks_says_so(code):
    assert re.search(
        r"Error: `onnxruntime` is Onward.*has no onnxruntime\.\w+",
        run("-m", "onward", "exec", "-c", code),
    )


def test_installing_too_late_is_an_error_and_twice_is_not():
    assert "imported already" in run("-c", "import onnxruntime, onward; onward.compat.install()")
    assert (
        run(
            "-m",
            "onward",
            "exec",
            "-c",
            "import onnxruntime, onward; onward.compat.install()" + PROBE,
        )
        == PROBED
    )


def test_the_real_package_is_left_alone():
    def state():
        files = Path(onnxruntime.__file__).parent.rglob("*")
        return {
            file: file.stat().st_mtime_ns
            for file in files
            if file.is_file() and file.suffix != ".pyc"
        }

    before = state()
    assert run("-m", "onward", "exec", "-c", PROBE) == PROBED
    assert state() == before
    assert run("-c", "import onnxruntime; print(hasattr(onnxruntime, '__onward__'))") == "False"
