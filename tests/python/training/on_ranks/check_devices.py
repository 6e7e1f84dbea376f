"""Training on a GPU provider. On the double of CUDA, gradients go through its NCCL."""

import ctypes
import os

import pytest
from onward import SessionOptions, training
from together import LAYOUTS, SMALL, assert_near, follow, with_ignored_labels

from support.gpus import CUDA, PROVIDER
from support.training_models import mlp, rows


def calls(function):
    double = ctypes.CDLL(os.environ["DOUBLE_LIBRARY"])
    double.double_count.restype = ctypes.c_int64
    return double.double_count(function.encode())


def train(rng, layout, provider=PROVIDER):
    arguments = mlp(rng), "cross_entropy", training.Lamb(0.01, eps=1e-3)
    settings = {"max_grad_norm": 0.5, "accumulation_steps": 2}
    spread = training.Trainer(
        *arguments,
        **settings,
        providers=[provider],
        options=SessionOptions(strict_providers=True),
        parallel=training.Parallel(**SMALL, **LAYOUTS[layout]),
    )
    alone = training.Trainer(*arguments, **settings)
    follow((spread, alone), [with_ignored_labels(rows(rng, 8), rng) for _ in range(5)])
    assert_near(spread.state_dict(), alone.state_dict(), 1e-4)


@pytest.mark.parametrize(
    ("layout", "function"),
    [("data", "ncclAllReduce"), ("sharded", "ncclReduceScatter"), ("pipeline", None)],
)
def test_it_follows_the_cpu(layout, function, rng):
    train(rng, layout)
    if PROVIDER == CUDA and function:
        assert calls(function) > 0


@pytest.mark.skipif(PROVIDER != CUDA, reason="it is about NCCL")
def test_ranks_on_one_gpu_go_through_the_host(rng, capfd):
    before = calls("ncclAllReduce")
    train(rng, "data", (CUDA, {"device_id": 0}))
    assert calls("ncclAllReduce") == before
    assert ("a GPU of its own" in capfd.readouterr().err) == (training.Parallel().rank == 0)
