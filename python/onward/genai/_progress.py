"""A bar for the reading of weights, once that takes long enough to wonder about."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from onward import _core

_PATIENCE_SECONDS = 0.5


@contextlib.contextmanager
def reading_weights(
    config: "_core.GenerationConfig", action: str
) -> Iterator[Callable[[int], None] | None]:
    """Yield a function that counts bytes, or None if there is nothing to show or no terminal."""
    if not (config.has_safetensors and sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    paths = [config.folder / name for name in _core.weight_file_names(config.folder)]
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(action, total=sum(path.stat().st_size for path in paths if path.exists()))
    start = time.monotonic()

    def count(size: int) -> None:
        bar.advance(task, size)
        if time.monotonic() - start > _PATIENCE_SECONDS:
            bar.start()

    try:
        yield count
    finally:
        if bar.live.is_started:
            bar.stop()
