"""Time one case in this process's build of Onward, a turn for each line of input.

It first prints the package's folder and a hash of the outputs. The line "load" then times the way
from the file to the first answer, and "run" times some runs. Each prints a list of seconds.
"""

import hashlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import onward

from harness import engines, timing
from models import suite


def main(index: int, threads: int) -> None:
    case = suite.CASES[index]
    path, inputs = suite.model_path(case.model), case.inputs(np.random.default_rng(0))
    session = engines.open_session("onward", path, threads)
    digest = hashlib.sha256(b"".join(output.tobytes() for output in session.run(None, inputs)))
    package = str(Path(onward.__file__).resolve().parent)
    print(json.dumps({"package": package, "outputs": digest.hexdigest()}), flush=True)
    for line in sys.stdin:
        if line == "load\n":
            start = time.perf_counter()
            engines.open_session("onward", path, threads).run(None, inputs)
            seconds = [time.perf_counter() - start]
        else:
            seconds = timing.take_turn(lambda: session.run(None, inputs))
        timing.wait_until_idle()
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
