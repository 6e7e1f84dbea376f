"""A user's script. Arguments: what goes wrong on the last rank, and a folder for checkpoints."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
from onward import training

from support.training_models import mlp, rows

STEPS = 12


def make_trainer(parallel=None):
    model = mlp(np.random.default_rng(0))
    return training.Trainer(
        model, "cross_entropy", training.SGD(0.1, momentum=0.9), parallel=parallel
    )


def batch_number(step):
    return rows(np.random.default_rng(step), 12)


def main(fault, folder):
    if fault.startswith("mpi4py"):
        from mpi4py import MPI
    parallel = training.Parallel(shard_optimizer=True, timeout=3 if fault == "stuck" else 1800)
    is_last = parallel.rank == parallel.world_size - 1
    if is_last and fault == "early":
        raise ValueError("no data here")
    trainer = make_trainer(parallel)
    checkpoint = Path(folder) / "run.ckpt"
    if checkpoint.exists():
        trainer.load_checkpoint(checkpoint)
    sys.stdout.write(f"rank {parallel.rank} of {parallel.world_size} starts at {trainer.batches}\n")
    sys.stdout.flush()
    for step in range(trainer.batches, STEPS):
        batch = parallel.shard(batch_number(step))
        if is_last and step == 7:
            if fault in ("raises", "mpi4py barrier"):
                raise ValueError("a bad record")
            if fault == "uneven":
                return
            if fault in ("killed", "stuck"):
                os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            if fault == "label":
                batch["labels"][0] = 99
        if fault.startswith("mpi4py"):
            assert MPI.COMM_WORLD.allreduce(1) == parallel.world_size
        trainer.train_step(batch)
        if trainer.batches % 3 == 0:
            trainer.save_checkpoint(checkpoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
