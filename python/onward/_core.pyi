from collections.abc import Callable, Iterable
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
    def has_precision(self) -> bool: ...
    def set_logger(self, severity: int, logid: str, /) -> None: ...
    def set_data_folder(self, folder: _Path, /) -> None: ...
    def set_sizes(self, by_name: dict[str, int], by_denotation: dict[str, int], /) -> None: ...
    def add_file(self, name: str, contents: NDArray[Any], /) -> None: ...
    def add_initializer(self, name: str, array: NDArray[Any], element_type: int, /) -> None: ...
    def add_operator(
        self,
        domain: str,
        name: str,
        function: Callable[..., Any],
        output_types: list[int],
        keeps_shape: bool,
        /,
    ) -> None: ...
    def add_operator_library(self, path: _Path, /) -> None: ...
    def add_rewrite(self, pattern: str, replacement: str, /) -> None: ...

class RunState:
    terminate: bool

class Profile:
    def events(self) -> list[Event]: ...

class Session:
    def __init__(self, source: _Path | bytes, config: SessionConfig, /) -> None: ...
    def run(
        self,
        names: Iterable[str] | None,
        inputs: dict[str, Any],
        profile: Profile | None,
        state: RunState | None = None,
        log_severity: int = -1,
        logid: str = "",
        /,
    ) -> list[Any]: ...
    def inputs(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def metadata(self) -> Metadata: ...
    def data_files(self) -> dict[str, str]: ...
    def providers(self) -> list[str]: ...
    def threads(self) -> int: ...

def available_providers() -> list[str]: ...
def isa() -> str: ...
def available_isas() -> list[str]: ...
def default_thread_count() -> int: ...
def peak_flops(threads: int, /) -> float: ...
def set_seed(seed: int, /) -> None: ...
def set_log_severity(severity: int, /) -> None: ...
def set_log_callback(callback: Callable[[int, str, str, str, str], object] | None, /) -> None: ...
def log(config: SessionConfig, severity: int, message: str, /) -> None: ...
def element_types() -> dict[int, tuple[str, str]]: ...
def from_dlpack(tensor: object, /) -> tuple[NDArray[Any], bool]: ...
def to_dlpack(array: NDArray[Any], is_bfloat16: bool, /) -> object: ...
def custom_metadata(source: _Path | bytes, /) -> dict[str, str]: ...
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
