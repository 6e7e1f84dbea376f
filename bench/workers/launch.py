"""Load a text model in this new process and run it once. Prints the seconds and the peak MiB."""

import importlib
import sys
import time
from pathlib import Path

import numpy as np

from harness import engines, timing
from models import suite

if __name__ == "__main__":
    engine, path, threads = sys.argv[1:]
    inputs = suite.Case("text", 1, 128).inputs(np.random.default_rng(0))
    importlib.import_module(engine)
    start = time.perf_counter()
    session = engines.open_session(engine, Path(path), int(threads))
    session.run(None, inputs)
    seconds = time.perf_counter() - start
    for _ in range(3):  # An engine may plan its memory from the first run.
        session.run(None, inputs)
    print(seconds, timing.resident_mib("VmHWM"))
