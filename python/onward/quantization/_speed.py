"""Timing a model before and after it is quantized."""

import statistics
import time
from functools import partial
from pathlib import Path

from onward import genai
from onward._data.examples import Arrays
from onward._options import SessionOptions
from onward._session import InferenceSession
from onward._timing import milliseconds

_LEAST_ROUNDS, _MOST_ROUNDS, _LEAST_SECONDS = 3, 200, 0.3
_TOKENS = 16


def time_runs(
    original: Path, result: Path, feeds: Arrays, options: SessionOptions
) -> tuple[float, float]:
    """Return the median milliseconds of a run. The two take turns, since machines are noisy."""
    runs = [partial(InferenceSession(x, options).run, None, feeds) for x in (original, result)]
    for run in runs:
        run()
    rounds: list[list[float]] = []
    end = time.monotonic() + _LEAST_SECONDS
    while len(rounds) < _LEAST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.monotonic() < end):
        rounds.append(list(map(milliseconds, runs)))
    before, after = map(statistics.median, zip(*rounds, strict=True))
    return before, after


def time_token(config: genai.Config, options: SessionOptions) -> float:
    """Return the median milliseconds for each token that a language model generates."""
    model = genai.Model(config, options=options)
    parameters = genai.GeneratorParams(model)
    length = min(_TOKENS + 2, config._parsed.context_length)
    parameters.set_search_options(max_length=length, min_length=length, do_sample=False)
    generator = genai.Generator(model, parameters)
    generator.append_tokens([max(config._parsed.bos, 0)])
    return statistics.median(milliseconds(generator.generate_next_token) for _ in range(length - 1))
