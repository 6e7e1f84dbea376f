"""Which providers there are, whether they work here, and finding those that other wheels bring."""

import functools
import os
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from onward import _core, _extras
from onward._checks import require_text
from onward.errors import InvalidArgument

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
DML = "DmlExecutionProvider"
OPENCL = "OpenCLExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"

_GROUP = "onward.providers"
# The extra `webgpu` installs this. It was made for onnxruntime, so it has no entry point.
_WEBGPU_MODULE = "onnxruntime_ep_webgpu"

_SHORT_NAMES = {
    "cpu": CPU,
    "cuda": CUDA,
    "dml": DML,
    "opencl": OPENCL,
    "openvino": "OpenVINOExecutionProvider",
    "qnn": "QNNExecutionProvider",
    "webgpu": WEBGPU,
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
    """A description of each device, in the order of `device_id`."""
    libraries: list[str]
    """The paths of the libraries that it loaded."""
    reason: str = ""
    """If it does not work, this says why not."""
    remedy: str = ""
    warnings: list[str] = field(default_factory=list)
    """What is amiss although it works, such as a missing library that would be faster."""

    @property
    def available(self) -> bool:
        """Says whether the provider has a device."""
        return bool(self.devices)


def full_name(name: str) -> str:
    """Expands one of onnxruntime-genai's short names, such as "cuda". Any other stays as it is."""
    return _SHORT_NAMES.get(name.lower(), name)


@functools.cache
def _plug_ins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import EntryPoint, entry_points

    found = {each.name: each for each in entry_points(group=_GROUP)}
    if _extras.has(_WEBGPU_MODULE):
        found.setdefault(WEBGPU, EntryPoint(WEBGPU, f"{_WEBGPU_MODULE}:get_library_path", _GROUP))
    return found


def _load_plug_in(name: str) -> tuple[str, str] | None:
    """Returns the reason and the remedy if it fails, which must not stop the other providers."""
    entry = _plug_ins()[name]
    try:
        path = entry.load()
        register_execution_provider_library(name, path() if callable(path) else path)
    except Exception as error:
        package = entry.dist.name if entry.dist else entry.module
        return str(error) or repr(error), f"update or remove the package {package}"
    return None


_core.set_installed_plug_ins(lambda: list(_plug_ins()), _load_plug_in)


def lacks_extra(name: str) -> bool:
    """Says whether this is the provider that an extra would add, and nothing has added it."""
    return name == WEBGPU and name not in get_all_providers() and not _extras.has(_WEBGPU_MODULE)


def status_of(name: str) -> ProviderStatus:
    """Asks about a provider that is about to be used. No fork survives the start of its driver."""
    return ProviderStatus(name, **_core.provider_status(name))


def listing_of(name: str) -> ProviderStatus:
    """Asks about a provider that may never be used. The process can still fork afterwards."""
    return ProviderStatus(name, **_core.provider_listing(name))


def get_all_providers() -> list[str]:
    """Lists the providers of this build and of installed plug-ins, whether or not they work."""
    return _core.all_provider_names()


def get_provider_status() -> list[ProviderStatus]:
    """Gives each provider's devices, or else the reason why it has none and the remedy."""
    return [listing_of(name) for name in get_all_providers()]


def get_available_providers() -> list[str]:
    """Lists the providers that work here, best first. Finding out starts no GPU's driver."""
    return [status.name for status in get_provider_status() if status.available]


def get_device() -> str:
    """Returns "GPU" if CUDA or OpenCL works here, and otherwise "CPU"."""
    return "GPU" if any(listing_of(name).available for name in (CUDA, OPENCL)) else "CPU"


def register_execution_provider_library(
    registration_name: str, library_path: str | os.PathLike[str], /
) -> None:
    """Adds the provider of a shared library built with onward/provider.h, or for onnxruntime.

    It goes by the name that the library gives. `registration_name` is for unregistering it.
    """
    if not isinstance(library_path, str | os.PathLike):
        raise InvalidArgument(f"expected the path of a library, got {library_path!r}")
    require_text(registration_name=registration_name)
    _core.register_provider_library(registration_name, os.path.abspath(library_path))


def unregister_execution_provider_library(registration_name: str, /) -> None:
    """Removes a plug-in that was built for onnxruntime. Sessions that use it go on working."""
    require_text(registration_name=registration_name)
    _core.unregister_provider_library(registration_name)
