"""What belongs to the whole process: the log, the seed and facts about the build."""

import operator
import platform
import sys
from collections.abc import Callable

import numpy as np

from onward import _core
from onward._providers import get_available_providers
from onward.errors import InvalidArgument

_global_threads = 0


def get_version_string() -> str:
    """Returns Onward's version."""
    return _core.version


def get_build_info() -> str:
    """Describes this build in one line."""
    return f"Onward {_core.version}, with kernels for {', '.join(_core.available_isas())}"


def print_debug_info() -> None:
    """Prints what a bug report needs."""
    print(get_build_info())
    print(f"Using {_core.isa()} and up to {_core.default_thread_count()} threads")
    print(f"Providers: {', '.join(get_available_providers())}")
    print(f"Python {sys.version.split()[0]}, numpy {np.__version__}, {platform.platform()}")


def set_seed(seed: int) -> None:
    """Makes the random operators repeat: the same runs after the same seed draw the same numbers.

    A node that has a `seed` attribute keeps to its own sequence.
    """
    _core.set_seed(operator.index(seed) % 2**64)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Sets the threads of later sessions whose `use_per_session_threads` is False."""
    global _global_threads
    _global_threads = operator.index(intra_op_num_threads)


def global_thread_count() -> int:
    return _global_threads


def _checked_severity(severity: int, least: int = 0) -> int:
    if severity not in range(least, 5):
        raise InvalidArgument(
            f"expected a log severity from 0 (verbose) to 4 (fatal), got {severity!r}"
        )
    return int(severity)


def checked_logger(severity: int, logid: str) -> tuple[int, str]:
    return _checked_severity(severity, -1), str(logid)


def set_default_logger_severity(severity: int, /) -> None:
    """Sets the least to log: 0 verbose, 1 info, 2 warning (the default), 3 error or 4 fatal."""
    _core.set_log_severity(_checked_severity(severity))


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Sends the log to `callback(severity, category, logid, code_location, message)`.

    That also sets the default severity. None sends it to standard error again.
    """
    if callback is not None:
        if not callable(callback):
            raise InvalidArgument(f"expected a function or None, got {callback!r}")
        set_default_logger_severity(severity)
    _core.set_log_callback(callback)
