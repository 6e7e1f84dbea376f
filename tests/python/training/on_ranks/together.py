"""What the checks of this folder share. Each runs on every rank at once."""

import os

import numpy as np
import pytest
from onward import training

RANKS = int(os.environ["RANKS"])
SMALL = {"bucket_mib": 0.002, "timeout": 300}
"""With these settings, even small models have several buckets."""

LAYOUTS = {
    "data": {},
    "sharded": {"shard_optimizer": True},
    "pipeline": {"pipeline_stages": RANKS, "micro_batches": 4},
    "2 stages": {"pipeline_stages": 2, "micro_batches": 3},
    "2 stages, sharded": {"pipeline_stages": 2, "micro_batches": 2, "shard_optimizer": True},
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def pair(layout, *arguments, **keywords):
    """Return a trainer on all ranks, and the same trainer on this rank alone."""
    parallel = training.Parallel(
        **SMALL, **(LAYOUTS[layout] if isinstance(layout, str) else layout)
    )
    assert parallel.world_size == RANKS
    return (
        training.Trainer(*arguments, **keywords, parallel=parallel),
        training.Trainer(*arguments, **keywords),
    )


def with_ignored_labels(batch, rng):
    """Ignore more labels in the first rows, so that ranks and micro-batches differ in count."""
    labels = batch["labels"]
    chances = np.linspace(1, 0, len(labels)).reshape(-1, *[1] * (labels.ndim - 1))
    return batch | {"labels": np.where(rng.random(labels.shape) < chances, -100, labels)}


def follow(trainers, batches, tolerance=1e-4):
    spread, alone = trainers
    for batch in batches:
        loss = spread.train_step(spread.parallel.shard(batch))
        assert loss == pytest.approx(alone.train_step(batch), rel=0, abs=tolerance)


def assert_near(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name in expected.keys() - {"onward/seed"}:
        np.testing.assert_allclose(
            actual[name], expected[name], 0, tolerance, err_msg=name, strict=True
        )


def from_all(value):
    return training.Parallel()._exchange("a test", value)
