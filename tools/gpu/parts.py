"""What `./dev gpu run` does, and how long each part may take on 16 cores."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
KIT = ROOT / "gpu-kit"
CASES = "onnx-cases.tar.gz"
RUNNER = Path("python/onward/lib/onward-test-runner")
CUDA = "CUDAExecutionProvider"
CHECKS = (
    "sessions",
    "binding",
    "kernels",
    "tensor_cores",
    "generation",
    "training",
    "real_models",
    "graphs",
)
"""These checks in tests/python/providers/on_gpu suit a real GPU, and need no download."""

Command = list[str | Path]


@dataclass
class Part:
    name: str
    seconds: float
    """The part is stopped after this long."""
    steps: list[list[Command]]
    """Each step follows the last, even if that failed. A step's commands run side by side."""
    evidence: str
    """Lines that match this pattern count as results. A part that prints none has failed."""


@dataclass
class Setup:
    is_tiny: bool
    """If this is true, the work is small enough for an emulated GPU."""
    kit: Path = KIT
    work: Path = ROOT / "build/gpu-work"
    """The models are made here, and ONNX's cases unpacked."""

    @property
    def weights(self) -> str:
        return "tiny" if self.is_tiny else "random"

    def environment(self) -> dict[str, str]:
        folders = [self.kit / "python", os.environ.get("PYTHONPATH")]
        return {
            "PYTHONPATH": os.pathsep.join(str(folder) for folder in folders if folder),
            "PYTHONUNBUFFERED": "1",
            "HF_HUB_OFFLINE": "1",
            "ONWARD_WEIGHTS": self.weights,
            # These must never be taken for the pretrained models of `./dev models`.
            "ONWARD_MODELS": str(self.work / f"{self.weights}-models"),
            "ONWARD_TEST_PROVIDER": CUDA,
            "ONWARD_TEST_SEED": os.environ.get("ONWARD_TEST_SEED", "1"),
        }


def python(*arguments: str | Path) -> list[Command]:
    return [[sys.executable, *arguments]]


def check(setup: Setup) -> Part:
    flags = ["--quick"] if setup.is_tiny else []
    steps = [python("-m", "onward", "providers"), python("-m", "onward", "check", "cuda", *flags)]
    return Part("check", 110, steps, r"^ok ")


def sanitizer(setup: Setup) -> Part:
    """The emulation has checks of its own, and no compute-sanitizer could look into it."""
    (command,) = python("-m", "onward", "check", "cuda", "--quick")
    if setup.is_tiny:
        return Part("sanitizer", 70, [[command]], r"^ok ")
    tools: list[Command] = [
        ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *command]
        for tool in ("memcheck", "racecheck", "synccheck")
    ]
    return Part("sanitizer", 70, [tools], r"SUMMARY: 0 ")


def library_path() -> str:
    """The native runner has no Python to tell it where NVIDIA's wheels lie."""
    wheels = [
        str(folder) for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))
    ]
    return os.environ.get("ONWARD_LIBRARY_PATH", os.pathsep.join([*wheels, ""]))


def nodes(setup: Setup) -> Part:
    """Compiling their kernels takes most of the time, so each core has a share of the cases."""
    cores, cases = len(os.sched_getaffinity(0)), setup.work / "onnx-cases"
    shares = max(cores, 100) if setup.is_tiny else cores
    runner: Command = ["env", f"ONWARD_LIBRARY_PATH={library_path()}"]
    runner += [setup.kit / RUNNER, "--provider", CUDA, cases]
    runner += ["--skip", ROOT / "tests/python/operators/onnx_exclusions.txt"]
    steps = [
        python("-m", "tarfile", "--extract", setup.kit / CASES, cases),
        [[*runner, "--shard", f"{i + 1}/{shares}"] for i in range(cores)],
    ]
    return Part("nodes", 80, steps, r"^PASS .* on the device$")


def tests(setup: Setup) -> Part:
    files = [ROOT / f"tests/python/providers/on_gpu/check_{name}.py" for name in CHECKS]
    flags = ["-v", "-m", "", "--tb=short", "-p", "no:cacheprovider", "--maxschedchunk=1"]
    flags += [f"--numprocesses={len(os.sched_getaffinity(0))}"]
    # PyTorch's newer exporter takes half a minute for a model, and ends in the same kernels.
    wanted = "not dynamo"
    if setup.is_tiny:
        wanted += " and not too_large and (not check_graphs or part0)"
    steps = [
        python("bench/random_models.py", "suite"),
        python("-m", "pytest", *flags, "-k", wanted, *files),
    ]
    return Part("tests", 170, steps, r" PASSED ")


def gpu(_: Setup) -> Part:
    """Each kind has a process of its own, since a kernel's fault ruins the one that it is in."""
    steps = [python("bench/random_models.py", "generation", "float16", "training")]
    steps += [python("bench/gpu.py", kind) for kind in ("inference", "generation", "training")]
    return Part("gpu", 290, steps, "\N{MULTIPLICATION SIGN}")


def compiled(_: Setup) -> Part:
    steps = [python("bench/random_models.py", "float16"), python("bench/gpu.py", "compiled")]
    return Part("compiled", 320, steps, "\N{MULTIPLICATION SIGN}")


def cpu(_: Setup) -> Part:
    steps = [python("bench/random_models.py", "suite"), python("bench/cores.py")]
    return Part("cpu", 240, steps, "\N{MULTIPLICATION SIGN}")


PARTS = {make.__name__: make for make in (check, sanitizer, nodes, tests, gpu, cpu)}
NAMED_PARTS = PARTS | {"compiled": compiled}
"""torch.compile takes minutes, so its part runs only when it is named."""
