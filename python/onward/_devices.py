"""Devices by the names that OrtValue and IOBinding take."""

import operator
from dataclasses import dataclass

from onward import _core, errors
from onward._providers import CUDA, DML, OPENCL, status_of


@dataclass(frozen=True)
class _Kind:
    provider: str
    dlpack_type: int | None
    vendor_id: int


KINDS = {"cuda": _Kind(CUDA, 2, 0x10DE), "dml": _Kind(DML, None, 0), "opencl": _Kind(OPENCL, 4, 0)}
DLPACK_CPU = 1


def kind_named(device_type: str) -> str:
    name = device_type.lower() if isinstance(device_type, str) else ""
    if name != "cpu" and name not in KINDS:
        raise errors.NotImplemented(
            f"there is no device {device_type!r}; use 'cpu', 'cuda', 'dml' or 'opencl'"
        )
    return name


def open_device(device_type: str, device_id: int) -> _core.Device | None:
    """Opens a device by its name and number. The CPU is None."""
    if (name := kind_named(device_type)) == "cpu":
        return None
    if not (status := status_of(KINDS[name].provider)).available:
        raise errors.NotImplemented(
            f"there is no device {device_type!r}: {status.reason}; {status.remedy}"
        )
    if not hasattr(device_id, "__index__") or not 0 <= device_id < len(status.devices):
        raise errors.InvalidArgument(
            f"expected a device_id from 0 to {len(status.devices) - 1}, got {device_id!r}"
        )
    return _core.open_device(status.name, operator.index(device_id))


def dlpack_device(device_type: int, device_id: int) -> _core.Device | None:
    """Opens a device by DLPack's numbers. The CPU is None, and so is any that Onward lacks."""
    names = [name for name, kind in KINDS.items() if kind.dlpack_type == device_type]
    return open_device(names[0], device_id) if names else None


@dataclass(frozen=True)
class OrtDevice:
    """A device. Get one from `make`."""

    _id: int
    _name: str = "cpu"

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        """The names are "cpu", "cuda", "dml" and "opencl"."""
        return OrtDevice(device_id, kind_named(ort_device_name))

    def device_id(self) -> int:
        """Returns its number among the devices of its type."""
        return self._id

    def device_type(self) -> int:
        """Returns 0 for the CPU, and 1 for a GPU."""
        return int(self._name != "cpu")

    def device_vendor_id(self) -> int:
        """Returns NVIDIA's PCI number for CUDA, and otherwise 0."""
        return KINDS[self._name].vendor_id if self._name in KINDS else 0
