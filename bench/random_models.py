"""Make the benchmark's models with random weights, several at a time and with no network.

Arguments: any of "suite", "float16", "training" and "generation". Files that are there
already are kept. ONWARD_WEIGHTS must be "random" or "tiny"; see suite.py.
"""

import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import export_models
import torch

from models import language_models, real_transformers, suite
from workers import training_worker

RECIPES = export_models.RECIPES | {
    "minilm": partial(export_models.text_encoder, export_models.MINILM)
}
TRAINED = ("bert", "resnet50")


def recipe(name: str) -> export_models.Recipe:
    """Each call gives the same weights."""
    torch.manual_seed(0)
    return RECIPES[name]()


def exported(name: str) -> Path:
    path = suite.model_path(name)
    if not path.exists():
        export_models.export(recipe(name), path, dynamo=False)
    return path


def in_float16(name: str) -> Path:
    exported(name)
    return real_transformers.derived(f"{name}-fp16", partial(real_transformers.in_float16, name))


def for_training(name: str) -> Path:
    if not training_worker.path_of(name).exists():
        training_worker.export(name)
    return training_worker.path_of(name)


JOBS: dict[str, list[Callable[[], Path]]] = {
    "suite": [partial(exported, name) for name in RECIPES],
    "float16": [partial(in_float16, name) for name in RECIPES],
    "training": [partial(for_training, name) for name in TRAINED],
    "generation": [language_models.eight_billion],
}


def make(job: Callable[[], Path]) -> bool:
    """Returns whether it succeeded."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    start = time.monotonic()
    try:
        print(f"made {job().name} in {time.monotonic() - start:.0f} s", flush=True)
    except Exception:
        print(f"FAIL {job}:\n{traceback.format_exc()}", flush=True)
        return False
    return True


def main(kinds: list[str]) -> int:
    if suite.WEIGHTS not in ("random", "tiny") or not set(kinds) <= set(JOBS):
        raise SystemExit(__doc__)
    suite.model_path("any").parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        made = list(pool.map(make, [job for kind in kinds for job in JOBS[kind]]))
    return 0 if all(made) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
