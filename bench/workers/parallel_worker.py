"""Train as one rank of a job. The arguments are ENGINE FOLDER BATCH LAYOUT.

For each message on the folder's socket it takes a step: "together" with the others, or "apart".
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Client
from typing import Any

from workers.training_worker import ADAMW, batch_of, path_of, torch_module

Step = Callable[[bool], dict[str, float]]


def with_onward(folder: str, batch: dict[str, Any], layout: dict[str, Any]) -> Step:
    import onward
    from onward import training

    def make(parallel: Any) -> Any:
        options = onward.SessionOptions(intra_op_num_threads=1)
        arguments = path_of("minilm"), "cross_entropy", training.AdamW(**ADAMW)
        return training.Trainer(*arguments, options=options, parallel=parallel)

    trainers = {True: make(training.Parallel(**layout)), False: make(None)}
    trainers[False].train_step(batch)

    def step(together: bool) -> dict[str, float]:
        trainers[together].train_step(batch)
        return trainers[together].usage()

    return step


def with_pytorch(folder: str, batch: dict[str, Any], layout: dict[str, Any]) -> Step:
    import torch

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", rank=rank, world_size=size
    )
    modules = {
        True: torch.nn.parallel.DistributedDataParallel(
            torch_module("minilm").train(), gradient_as_bucket_view=True, broadcast_buffers=False
        ),
        False: torch_module("minilm").train(),
    }
    optimizers = {
        key: torch.optim.AdamW(module.parameters(), **ADAMW, fused=True)
        for key, module in modules.items()
    }
    *inputs, labels = map(torch.from_numpy, batch.values())

    def step(together: bool) -> dict[str, float]:
        optimizers[together].zero_grad()
        torch.nn.functional.cross_entropy(modules[together](*inputs), labels).backward()
        optimizers[together].step()
        return {}

    step(False)
    return step


def main(engine: str, folder: str, size: str, layout: str) -> None:
    with Client(f"{folder}/socket") as master, contextlib.suppress(EOFError):
        prepare = with_onward if engine == "onward" else with_pytorch
        step = prepare(folder, batch_of("minilm", int(size)), json.loads(layout))
        while True:
            together = master.recv() == "together"
            start = time.perf_counter()
            usage = step(together)
            master.send(usage | {"seconds": time.perf_counter() - start})


if __name__ == "__main__":
    main(*sys.argv[1:])
