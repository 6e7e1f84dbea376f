"""Environments in which a GPU provider works without a GPU. A process reads its own only once."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

from support.paths import ROOT

CUDA, DML, OPENCL, CPU = (f"{name}ExecutionProvider" for name in ("CUDA", "Dml", "OpenCL", "CPU"))
DOUBLE = ROOT / "build/release/tests/gpu"
INTERPRETING = ROOT / "build/release/tests/dml"
PROVIDER = os.environ.get("ONWARD_TEST_PROVIDER")
"""The checks in providers/on_gpu/ run on this provider."""


def real_nvrtc():
    return Path(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib/libnvrtc.so.13"))


def on_pocl():
    return {"ONWARD_TEST_PROVIDER": OPENCL, "ONWARD_OPENCL_DEVICE": "cpu"}


def on_cuda_double(folder):
    """Return the environment for the double of CUDA. See tests/gpu/cuda_double/world.h."""
    return {
        "ONWARD_TEST_PROVIDER": CUDA,
        "ONWARD_LIBRARY_PATH": DOUBLE,
        "ONWARD_CACHE": folder,
        "DOUBLE_FOLDER": folder,
        "DOUBLE_NVRTC": real_nvrtc(),
    }


def on_dml_interpreter(folder):
    """Return the environment for a copy of our package whose engine has tests/dml/engine.cpp."""
    (folder / "onward").mkdir()
    for path in [*ROOT.glob("python/onward/*"), INTERPRETING / "lib"]:
        if path.name != "__pycache__":
            (folder / "onward" / path.name).unlink(missing_ok=True)
            (folder / "onward" / path.name).symlink_to(path)
    return {"ONWARD_TEST_PROVIDER": DML, "PYTHONPATH": folder}


def run_together(*jobs):
    """Run jobs side by side, and return each one's status and output.

    A job is a command, and the variables that it adds to the environment.
    """

    def run(job):
        command, more = job
        done = subprocess.run(
            command,
            env=os.environ | more,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.returncode, done.stdout

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, jobs))


def run_python(*arguments, **environment):
    return run_together(([sys.executable, *arguments], environment))[0]


def run_onward(*arguments, **environment):
    return run_python("-m", "onward", *arguments, **environment)


def build_plug_in(library, *changes):
    """Build the example provider, after replacing each pair of texts in its source."""
    source = (ROOT / "examples/provider/provider.c").read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    flags = ["-std=c99", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc", "-", "-lm"]
    subprocess.run(["cc", *flags, "-o", library], input=source, text=True, check=True)
    return library
