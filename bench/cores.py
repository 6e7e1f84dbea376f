"""Time the CPU's float32 suite beside onnxruntime, on one core and up to all of them."""

import os

from compare import describe_machine

from harness import report
from harness.rows import Settings
from measures.inference import race
from models import suite

ROUNDS, SECONDS = (1, 0.0) if suite.IS_TINY else (3, 1.0)


def thread_counts() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({cores, *(2**n for n in range(cores.bit_length()))})


def main() -> None:
    print(describe_machine(["onnxruntime"]))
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


if __name__ == "__main__":
    main()
