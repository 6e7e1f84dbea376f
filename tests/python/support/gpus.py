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
"""The one that the tests in on_gpu/ use."""


def real_nvrtc():
    return Path(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib/libnvrtc.so.13"))


def on_pocl():
    return {"ONWARD_TEST_PROVIDER": OPENCL, "ONWARD_OPENCL_DEVICE": "cpu"}


def on_cuda_double(folder):
    """See tests/gpu/cuda_double/world.h."""
    return {
        "ONWARD_TEST_PROVIDER": CUDA,
        "ONWARD_LIBRARY_PATH": DOUBLE,
        "ONWARD_CACHE": folder,
        "DOUBLE_FOLDER": folder,
        "DOUBLE_NVRTC": real_nvrtc(),
    }


def on_dml_interpreter(folder):
    """With a package like ours, but for its extension. See tests/dml/engine.cpp."""
    (folder / "onward").mkdir()
    for path in [*ROOT.glob("python/onward/*"), *INTERPRETING.glob("_core*.so")]:
        if path.name != "__pycache__":
            (folder / "onward" / path.name).unlink(missing_ok=True)
            (folder / "onward" / path.name).symlink_to(path)
    return {"ONWARD_TEST_PROVIDER": DML, "PYTHONPATH": folder}


def run_together(*jobs):
    """Each is a command and what it adds to the environment. Gives each status and output."""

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
    """The example provider, with each pair of texts replaced."""
    source = (ROOT / "examples/provider/provider.c").read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    flags = ["-std=c99", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc", "-", "-lm"]
    subprocess.run(["cc", *flags, "-o", library], input=source, text=True, check=True)
    return library
