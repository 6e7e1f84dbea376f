"""Time the CPU's float32 suite beside onnxruntime, and its decoding, on one core and up to all."""

import os

from compare import describe_machine

from harness import report, timing
from harness.rows import Settings
from measures.inference import race
from models import language_models, suite
from workers.generation_engine import CONTEXTS, STEPS, Engine

ROUNDS, SECONDS = (1, 0.0) if suite.IS_TINY else (3, 1.0)


def thread_counts() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({cores, *(2**n for n in range(cores.bit_length()))})


def inference() -> None:
    print(report.header("Peer"))
    for case, path, inputs in Settings(1, ROUNDS, []).workloads(suite.CASES):
        rows = []
        for threads in thread_counts():
            settings = Settings(threads, ROUNDS, [], seconds=SECONDS)
            result = race(case, settings.pair(path), inputs, settings)
            result.require_agreement()
            row = result.row(f"threads: {threads}", share_of_peak=result.share_of_peak)
            rows.append(row)
            gains = rows[0].onward / row.onward, rows[0].peer / row.peer
            print(f"{report.line(row)}   speed-ups {gains[0]:.1f} and {gains[1]:.1f}", flush=True)


def decoding() -> None:
    """A machine with no network has no peer for this."""
    calls = {
        str(threads): Engine("onward", language_models.one_billion(), threads).decoding(CONTEXTS[0])
        for threads in thread_counts()
    }
    seconds = timing.interleave(calls, ROUNDS, seconds=SECONDS)
    for threads, each in seconds.items():
        gain = seconds["1"] / each
        print(f"threads: {threads:<10}llama-1b int4: {STEPS / each:.1f}/s, speed-up {gain:.1f}")


if __name__ == "__main__":
    print(describe_machine(["onnxruntime"]))
    inference()
    decoding()
