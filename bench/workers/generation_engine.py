"""Onward or onnxruntime-genai, driven through the API that they share.

Run by itself, with ENGINE FOLDER THREADS, it generates a little and prints its peak MiB. With a
further QUANTIZE, or "none", it prints how far that peak is above the idle runtime and the cache.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import timing

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ENGINES = {"onward": "onward.genai", "peer": "onnxruntime_genai"}
PREFILL = 512
CONTEXTS = (32, 2000)
STEPS = 8
"""Decoding is timed this many tokens at a time."""
PROMPT = np.random.default_rng(0).integers(10, 30_000, max(CONTEXTS) + 1).astype(np.int32)


class Engine:
    def __init__(
        self, name: str, folder: Path, threads: int, provider: str = "", quantize: str | None = None
    ) -> None:
        self.api = importlib.import_module(ENGINES[name])
        config = self.api.Config(str(folder))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        if quantize:
            config.overlay(json.dumps({"quantize": quantize}))
        if provider:
            config.append_provider(provider)
        self.model = self.api.Model(config)
        path = next(filter(Path.exists, (folder / "genai_config.json", folder / "config.json")))
        about = json.loads(path.read_text())
        about = about.get("model", about)
        self.vocabulary = about["vocab_size"]
        self.prompt = PROMPT % self.vocabulary

    def prefill(self, length: int) -> Any:
        """Return a generator that has read a prompt of `length` tokens.

        Its maximum length is tight, since the peer allocates a cache of that size.
        """
        params = self.api.GeneratorParams(self.model)
        params.set_search_options(max_length=length + 64, min_length=length + 64)
        generator = self.api.Generator(self.model, params)
        # Onward would find a prompt that it has read before in its cache.
        self.prompt[0] = (self.prompt[0] + 1) % self.vocabulary
        generator.append_tokens(self.prompt[:length])
        return generator

    def decoding(self, length: int) -> Callable[[], None]:
        generator = self.prefill(length)

        def decode() -> None:
            generator.rewind_to(length)
            generator.append_tokens(self.prompt[length : length + 1])
            # The first step uses those logits, so the model runs STEPS times.
            for _ in range(STEPS):
                generator.generate_next_token()

        return decode


if __name__ == "__main__":
    name, folder, threads, *rest = sys.argv[1:]
    importlib.import_module(ENGINES[name])
    others = timing.resident_mib("VmRSS")
    quantize = None if rest in ([], ["none"]) else rest[0]
    engine = Engine(name, Path(folder), int(threads), quantize=quantize)
    generator = engine.prefill(32)
    for _ in range(63):
        generator.generate_next_token()
    others = others + engine.model._engine.statistics()["used_bytes"] / 2**20 if rest else 0
    print(timing.resident_mib("VmHWM") - others)
