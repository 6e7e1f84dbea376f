"""Which providers there are, whether they work here, and finding those that other wheels bring."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from onward import _core
from onward.errors import InvalidArgument

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
DML = "DmlExecutionProvider"
OPENCL = "OpenCLExecutionProvider"

_SHORT_NAMES = {
    "cpu": CPU,
    "cuda": CUDA,
    "dml": DML,
    "opencl": OPENCL,
    "openvino": "OpenVINOExecutionProvider",
    "qnn": "QNNExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
}

_core.set_package_folders(
    [
        path
        for path in map(str, sys.path)
        if path.endswith("-packages") or (os.path.isabs(path) and os.path.isdir(f"{path}/nvidia"))
    ]
)


@dataclass(frozen=True)
class ProviderStatus:
    """Whether a provider works on this machine."""

    name: str
    devices: list[str]
    """In words, in the order of `device_id`."""
    libraries: list[str]
    """The paths of those that it loaded."""
    reason: str = ""
    """If it does not work, why not."""
    remedy: str = ""
    warnings: list[str] = field(default_factory=list)
    """What is amiss although it works, such as a missing library that would be faster."""

    @property
    def available(self) -> bool:
        """Whether it has a device."""
        return bool(self.devices)


def full_name(name: str) -> str:
    """From onnxruntime-genai's, such as "cuda". Any other stays as it is."""
    return _SHORT_NAMES.get(name.lower(), name)


@functools.cache
def _plug_ins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {each.name: each for each in entry_points(group="onward.providers")}


def _load_plug_in(entry: "EntryPoint") -> ProviderStatus | None:
    """Gives why not, if it fails. A broken plug-in must not take the other providers with it."""
    try:
        path = entry.load()
        register_execution_provider_library(entry.name, path() if callable(path) else path)
    except Exception as error:
        package = entry.dist.name if entry.dist else entry.module
        return ProviderStatus(
            entry.name, [], [], str(error) or repr(error), f"update or remove the package {package}"
        )
    if entry.name in _core.provider_names():
        return None
    return ProviderStatus(
        entry.name, [], [], "its library gives another name", "name the entry point as that does"
    )


def _status(name: str, ask: Callable[[str], dict[str, Any]]) -> ProviderStatus:
    if name not in _core.provider_names():
        if name not in _plug_ins():
            known = ", ".join(get_all_providers())
            return ProviderStatus(
                name, [], [], "this Onward has no such provider", f"use one of {known}"
            )
        if failure := _load_plug_in(_plug_ins()[name]):
            return failure
    return ProviderStatus(name, **ask(name))


def status_of(name: str) -> ProviderStatus:
    """For a provider that is about to be used. It starts the driver, which no fork survives."""
    return _status(name, _core.provider_status)


def listing_of(name: str) -> ProviderStatus:
    """For a provider that may never be used. The process can still fork afterwards."""
    return _status(name, _core.provider_listing)


def get_all_providers() -> list[str]:
    """The providers of this build and of the installed plug-ins, whether or not they work here."""
    return [*dict.fromkeys([*_core.provider_names()[:-1], *_plug_ins()]), CPU]


def get_provider_status() -> list[ProviderStatus]:
    """For each of `get_all_providers`: its devices, or else why not and the remedy."""
    return [listing_of(name) for name in get_all_providers()]


def get_available_providers() -> list[str]:
    """The providers that work on this machine, best first. Finding out starts no GPU's driver."""
    return [status.name for status in get_provider_status() if status.available]


def get_device() -> str:
    """If CUDA or OpenCL works here "GPU", and else "CPU"."""
    return "GPU" if any(listing_of(name).available for name in (CUDA, OPENCL)) else "CPU"


def register_execution_provider_library(
    registration_name: str, library_path: str | os.PathLike[str], /
) -> None:
    """Adds the provider of a shared library that was built with onward/provider.h.

    It goes by the name that the library gives, whatever `registration_name` is.
    """
    if not isinstance(library_path, str | os.PathLike):
        raise InvalidArgument(f"expected the path of a library, got {library_path!r}")
    _core.register_provider_library(os.path.abspath(library_path))
