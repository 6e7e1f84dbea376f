from collections.abc import Iterable
from os import PathLike
from typing import Any, TypedDict

from numpy.typing import NDArray

_Path = str | PathLike[str]

version: str

class Port(TypedDict):
    name: str
    type: str
    dtype: str
    shape: list[int | str | None] | None
    has_default: bool

class Metadata(TypedDict):
    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    ir_version: int
    opsets: dict[str, int]
    metadata: dict[str, str]
    operators: dict[str, int]
    parameter_count: int
    parameter_bytes: int

class Summary(Metadata):
    inputs: list[Port]
    outputs: list[Port]
    unsupported: list[str]

class Event(TypedDict):
    node: str
    op: str
    provider: str
    shape: list[int]
    flops: float
    start_us: float
    duration_us: float

class Difference(TypedDict):
    value: str
    error: float
    detail: str

class FirstDifference(Difference):
    node: str
    op: str

class Comparison(TypedDict):
    outputs: list[Difference]
    first: FirstDifference | None

class SessionConfig:
    def __init__(
        self,
        providers: list[tuple[str, dict[str, str]]],
        level: int,
        threads: int,
        precision: int,
        disabled_rules: list[str],
        /,
    ) -> None: ...
    def has_bf16(self) -> bool: ...

class Profile:
    def events(self) -> list[Event]: ...

class Session:
    def __init__(self, source: _Path | bytes, config: SessionConfig, /) -> None: ...
    def run(
        self, names: Iterable[str] | None, inputs: dict[str, Any], profile: Profile | None, /
    ) -> list[Any]: ...
    def inputs(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def metadata(self) -> Metadata: ...
    def providers(self) -> list[str]: ...
    def threads(self) -> int: ...

def available_providers() -> list[str]: ...
def isa() -> str: ...
def available_isas() -> list[str]: ...
def default_thread_count() -> int: ...
def peak_flops(threads: int, /) -> float: ...
def set_seed(seed: int, /) -> None: ...
def operators() -> dict[str, bool]: ...
def compare(
    source: _Path | bytes,
    session: Session,
    inputs: dict[str, Any],
    reference: SessionConfig,
    candidate: SessionConfig,
    tolerance: float,
    /,
) -> Comparison: ...
def summarize(path: _Path, /) -> Summary: ...
def external_data_files(path: _Path, /) -> set[str]: ...
def load_tensor(path: _Path, /) -> tuple[str, NDArray[Any]]: ...
def save_optimized(
    source: _Path | bytes, config: SessionConfig, target: _Path, external_data: bool, /
) -> None: ...
