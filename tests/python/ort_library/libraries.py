"""The two native libraries that clients run on, and the plug-ins that `./dev test full` fetches."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.native_clients import DOTNET_ENVIRONMENT, HOME, installed, real_library
from support.paths import ROOT

CLIENTS = ROOT / "tests/ort/clients"
HEADERS = HOME / "cpp/include/onnxruntime/core/session"
WHEELS = HOME / "wheels"
ONWARD_EXEC = (sys.executable, "-m", "onward", "exec")

needs_headers = pytest.mark.skipif(
    "ONWARD_ORT" not in os.environ, reason="./dev test fetches onnxruntime's headers"
)


def compile_with_headers(*arguments):
    subprocess.run(["c++", "-std=c++20", "-isystem", HEADERS, *arguments], check=True)


@dataclass(frozen=True)
class Library:
    path: Path
    """Its folder also has it as libonnxruntime.so."""
    is_onward: bool

    def run(self, *command, status=0, **environment):
        """Run a program that opens a session, and check from its log which library served it."""
        environment = {
            **os.environ,
            **DOTNET_ENVIRONMENT,
            "LC_ALL": "C.UTF-8",
            "ONWARD_LOG_SEVERITY": "1",
            **{name: str(value) for name, value in environment.items()},
        }
        done = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == status, done.stderr[-4000:]
        assert ("onward: info: " in done.stderr) == self.is_onward, done.stderr[-4000:]
        return done


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """Return Onward's library, and then onnxruntime's."""
    from onward import compat

    folder = installed(real_library(), tmp_path_factory.mktemp("onnxruntime"))
    return Library(Path(compat.library_path()), True), Library(
        folder / "libonnxruntime.so.1", False
    )


def webgpu_plugin():
    return WHEELS / "onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so"


def on_lavapipe():
    """Return the variables with which WebGPU, in a new process, takes Vulkan on the CPU."""
    (driver,) = HOME.glob("tools/share/vulkan/icd.d/lvp_icd.*.json")
    return {
        "LD_LIBRARY_PATH": str(HOME / "tools/lib"),
        "VK_ICD_FILENAMES": str(driver),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
