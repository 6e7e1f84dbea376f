"""Check and time Onward on a GPU machine with no network, after `./dev gpu pack`.

Each part adds its output to a file of its name as it goes, and a line to summary.txt. A part that
fails, or is stopped at its limit, does not stop the later ones.
"""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

from parts import CASES, NAMED_PARTS, PARTS, ROOT, Command, Part, Setup

MINUTES = 20
GRACE_SECONDS = 4
"""After an interrupt, a command has this long to report what it has found."""
MOST_SHOWN = 10
"""The terminal shows at most this many of a part's failures."""


class Log:
    """A part's file. Several threads may write to it."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.lines: list[str] = []

    def follow(self, process: subprocess.Popen[str]) -> int:
        """Copy all that a process prints, and return its status."""
        for line in process.stdout or ():
            self.lines.append(line.rstrip())
            self.file.write(line.rstrip() + "\n")
        return process.wait()

    def matching(self, pattern: str) -> list[str]:
        return [line for line in self.lines if re.search(pattern, line)]


def run_step(
    commands: list[Command], seconds: float, environment: dict[str, str], log: Log
) -> bool:
    """Returns whether all the commands succeeded. `timeout` also stops what each has started."""
    limit = ["timeout", "--signal=INT", f"--kill-after={GRACE_SECONDS}", f"{seconds:.3f}"]
    processes = []
    for command in commands:
        log.file.write(f"$ {shlex.join(map(str, command))}\n")
        processes.append(
            subprocess.Popen(
                [*limit, *command],
                cwd=ROOT,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        )
    with ThreadPoolExecutor(len(processes)) as pool:
        try:
            statuses = list(pool.map(log.follow, processes))
        finally:  # Ctrl-C does not reach them, since each has a process group of its own.
            for process in processes:
                process.terminate()
    log.file.writelines(f"$ It ended with status {status}.\n" for status in statuses if status)
    return not any(statuses)


def children_seconds() -> float:
    """Return the CPU time of the commands that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def run_part(part: Part, environment: dict[str, str], results: Path) -> bool:
    """Returns whether it passed."""
    start, before, passed = time.monotonic(), children_seconds(), True
    end = start + part.seconds
    with open(results / f"{part.name}.txt", "a", buffering=1, encoding="utf-8") as file:
        file.write(f"==== {time.asctime()}\n")
        log = Log(file)
        for step in part.steps:
            left = end - time.monotonic()
            passed &= left > 0.001 and run_step(step, left, environment, log)
    found, failures = log.matching(part.evidence), log.matching(r"\bFAIL")
    passed &= bool(found)
    verdict = "passed" if passed else "OUT OF TIME" if time.monotonic() >= end else "FAILED"
    cpu = children_seconds() - before
    line = f"{part.name:10}{verdict:11}{time.monotonic() - start:5.0f} s of {part.seconds:.0f}, "
    line += f"{cpu:.0f} s of CPU; {len(found)} results, {len(failures)} failures"
    with open(results / "summary.txt", "a", encoding="utf-8") as summary:
        print(line, file=summary)
    print(line, flush=True)
    if not passed:
        for each in failures[:MOST_SHOWN] or log.lines[-MOST_SHOWN:]:
            print("   ", each[:200], flush=True)
    return passed


def run_parts(parts: list[Part], environment: dict[str, str], results: Path) -> bool:
    """Returns whether all passed."""
    results.mkdir(parents=True, exist_ok=True)
    verdicts = [run_part(part, environment, results) for part in parts]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser("./dev gpu run", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(NAMED_PARTS)} (default: all but the last)"
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=ROOT / "build/gpu-results",
        help="default: build/gpu-results",
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=MINUTES,
        help=f"for all parts together; each keeps its share (default: {MINUTES})",
    )
    parser.add_argument("--tiny", action="store_true", help="do little, for an emulated GPU")
    arguments = parser.parse_args()
    setup = Setup(arguments.tiny)
    if unknown := set(arguments.parts) - set(NAMED_PARTS):
        parser.error(
            f"there is no part {unknown.pop()!r}; expected any of {', '.join(NAMED_PARTS)}"
        )
    if not arguments.minutes > 0:
        parser.error(f"expected --minutes to be above 0, got {arguments.minutes}")
    if not (setup.kit / CASES).exists():
        parser.error(f"{setup.kit} is missing; make it with `./dev gpu pack`, and bring it along")
    parts = [NAMED_PARTS[name](setup) for name in dict.fromkeys(arguments.parts or PARTS)]
    for part in parts:
        part.seconds *= arguments.minutes / MINUTES
    print(f"The results go to {arguments.results}", flush=True)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        return 0 if run_parts(parts, setup.environment(), arguments.results) else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        raise SystemExit(f"./dev gpu run: {error}") from error


if __name__ == "__main__":
    sys.exit(main())
