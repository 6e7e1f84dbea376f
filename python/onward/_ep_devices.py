"""The processors that plug-ins for onnxruntime offer to run on."""

import enum
from dataclasses import dataclass, field

from onward import _core


class OrtHardwareDeviceType(enum.IntEnum):
    """The kinds of processor."""

    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    """One of the machine's processors. Its numbers are as on the PCI bus, or 0 if unknown."""

    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider, with one processor that it can use."""

    _address: int = field(repr=False)
    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str]
    ep_options: dict[str, str]
    """The provider's default options on this processor."""
    device: OrtHardwareDevice


def get_ep_devices() -> list[OrtEpDevice]:
    """Lists the CPU's provider, and then the devices of each registered plug-in for onnxruntime."""
    devices = []
    for address, name, vendor, metadata, options, about in _core.ep_devices():
        hardware = OrtHardwareDevice(OrtHardwareDeviceType(about[0]), *about[1:])
        devices.append(OrtEpDevice(address, name, vendor, metadata, options, hardware))
    return devices
