"""Two ranks train on the double of CUDA, until the second fails while the first waits in NCCL."""

import ctypes
import gc
import sys

import numpy as np
import pytest
from onward import errors, training

from support.gpus import CUDA, DOUBLE
from support.training_models import mlp, rows

if __name__ == "__main__":
    double = ctypes.CDLL(DOUBLE / "libcuda.so.1")
    parallel, rng = training.Parallel(), np.random.default_rng(0)
    trainer = training.Trainer(mlp(rng), "cross_entropy", providers=[CUDA], parallel=parallel)
    trainer.train_step(rows(rng, 8))
    keys = double.double_count(b"ncclGetUniqueId")
    sys.stdout.write(f"rank {parallel.rank} made {keys} keys\n")
    sys.stdout.flush()
    if parallel.rank == 1:
        # A launch that fails while it is being recorded is made again, so the fault must last.
        double.double_inject(b"cuLaunchKernel", 0, 100, 701)
    with pytest.raises(errors.Fail, match="cuLaunchKernel failed"):
        trainer.train_step(rows(rng, 8))
    # A real GPU would wait here for ever, if a sum were still queued.
    del trainer
    gc.collect()
    sys.stdout.write(f"rank {parallel.rank} has cleaned up\n")
    sys.stdout.flush()
