"""The threads behind `InferenceSession.run_async`."""

import functools
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from onward import _core


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_core.default_thread_count(), 2), "onward")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def submit(work: Callable[[], object]) -> None:
    """The interpreter waits for it before it exits. What it raises is printed."""

    def run() -> None:
        try:
            work()
        except Exception:
            traceback.print_exc()

    _executor().submit(run)
