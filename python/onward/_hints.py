"""onnxruntime's names for tuning itself. Programs that use them work, and they change nothing."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass


class OrtAllocatorType(enum.IntEnum):
    """`OrtMemoryInfo` takes one of these."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    """`OrtMemoryInfo` takes one of these."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    """`create_and_register_allocator` takes one of these."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """`create_and_register_allocator` takes one of these."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Does nothing: each session recycles its own memory, and gives back what it does not need."""


def create_and_register_allocator_v2(
    provider: str,
    memory_info: OrtMemoryInfo,
    options: Mapping[str, str],
    arena: OrtArenaCfg | None,
    /,
) -> None:
    """Does nothing, like `create_and_register_allocator`."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Does nothing: a provider loads its own libraries."""


def set_default_logger_verbosity(level: int, /) -> None:
    """Does nothing: severity 0 shows all that there is."""


def enable_telemetry_events() -> None:
    """Does nothing: Onward has no telemetry."""


def disable_telemetry_events() -> None:
    """Does nothing: Onward has no telemetry."""
