"""`onward serve` beside llama-server on the same shapes, and beside Onward's own library."""

import codecs
import colorsys
import contextlib
import inspect
import io
import itertools
import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onward
from onward import genai
from onward._hub import download, resolve_model
from onward.genai._vocabulary import compile_tokenizer

from harness import servers, timing
from harness.rows import Row, Settings
from harness.servers import Client
from models import language_models, llama, suite

MODELS = {
    "smollm2": (llama.SMOLLM2, partial(language_models.built, "int4")),
    "llama-1b": (llama.ONE_BILLION, language_models.one_billion),
}
CLIENTS = 8
REQUESTS = 16
NEW_TOKENS = 128
CONTEXTS = (2000, 8000)
DECODED = 64
NO_LOOKUP = ("--search", "prompt_lookup_num_tokens=0")
"""Random prompts make a model repeat itself, and prompt lookup would gain unfairly from that."""

with contextlib.redirect_stdout(io.StringIO()):
    import this

    PASSAGE = codecs.decode(this.s, "rot13")
"""The Zen of Python is a text that every machine has."""
QUOTING = "\n\n".join([CODE := inspect.getsource(colorsys.rgb_to_hls), CODE, CODE[:40]])
"""A model this small does not quote when asked to, but it goes on with a third copy of a text."""
INVENTING = "Write a short story about a lighthouse keeper."


def random_tokens(rng: np.random.Generator, length: int) -> list[int]:
    return list(map(int, rng.integers(300, 30_000, length)))


def under_load(port: int) -> tuple[float, float]:
    """Return the new tokens a second, and the 95th percentile of the seconds to the first."""
    rng = np.random.default_rng(0)
    lengths = rng.permutation(np.linspace(30, 1000, REQUESTS, dtype=int))
    prompts = [random_tokens(rng, length) for length in lengths]
    Client(port).complete(random_tokens(rng, 30), 4)
    shares = [prompts[i::CLIENTS] for i in range(CLIENTS)]
    results, seconds = servers.in_parallel(port, shares, lambda x, y: x.complete(y, NEW_TOKENS))
    return REQUESTS * NEW_TOKENS / seconds, float(np.percentile([x.first for x in results], 95))


def decoding_speeds(ports: dict[str, int], length: int, rounds: int) -> dict[str, float]:
    """The servers take turns, and each keeps the prompt in its cache from round to round."""
    prompt = random_tokens(np.random.default_rng(1), max(CONTEXTS))[:length]
    speeds: dict[str, list[float]] = {name: [] for name in ports}
    for _, (name, port) in itertools.product(range(rounds), ports.items()):
        done = Client(port).complete(prompt, DECODED + 1)
        speeds[name].append(DECODED / (done.end - done.first))
    return {name: statistics.median(samples) for name, samples in speeds.items()}


def against_llama_server(name: str, settings: Settings) -> Iterator[Row]:
    """llama-server runs with and without flash attention, and its better result counts."""
    shape, make = MODELS[name]
    threads = settings.threads
    own = partial(servers.onward_server, make(), "--threads", threads, *NO_LOOKUP, "--cache-type")
    gguf = language_models.as_gguf(name, shape)
    theirs = partial(servers.llama_server, "-m", gguf, "-t", threads, "-tb", threads, "-fa")
    slots = ("-np", CLIENTS, "-c", CLIENTS * 1280)
    loads = []
    for server in (partial(own, "fp16"), *(partial(theirs, x, *slots) for x in ("on", "off"))):
        with server() as port:
            loads.append(under_load(port))
    (speed, *speeds), (wait, *waits) = zip(*loads, strict=True)
    yield Row("throughput", name, threads, speed, max(speeds), "/s")
    yield Row("first token", name, threads, wait, min(waits), "s")

    with contextlib.ExitStack() as stack:
        ports = {kind: stack.enter_context(own(kind)) for kind in ("float16", "float32")}
        ports |= {x: stack.enter_context(theirs(x, "-np", 1, "-c", 8192)) for x in ("on", "off")}
        for length in CONTEXTS:
            found = decoding_speeds(ports, length, min(settings.rounds, 5))
            for kind in ("float16", "float32"):
                case = f"{kind} after {length}, {name}"
                yield Row(
                    "long context", case, threads, found[kind], max(found["on"], found["off"]), "/s"
                )


def medians(settings: Settings, **works: Callable[[], object]) -> list[float]:
    return list(timing.interleave(works, settings.rounds, lambda: None).values())


def within_onward(settings: Settings) -> Iterator[Row]:
    folder, threads = language_models.built("int4"), settings.threads
    options = onward.SessionOptions(intra_op_num_threads=threads)
    model, rng = genai.load(folder, options=options), np.random.default_rng(2)
    plain = {"prompt_lookup_num_tokens": 0, "do_sample": False}

    def mixed_prompts() -> list[str]:
        """Each call makes new ones, so that none is in the cache."""
        words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
        return [" ".join(rng.choice(words, length)) for length in (800, *[10] * 31)]

    generate = partial(model.generate, max_new_tokens=8, min_new_tokens=8, **plain)
    together, apart = medians(
        settings,
        together=lambda: generate(mixed_prompts()),
        apart=lambda: [generate(prompt) for prompt in mixed_prompts()],
    )
    yield Row("together", "one of 800 tokens and 31 of 10", threads, together, apart, "s")

    fixed = {"max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS}
    with servers.onward_server(folder, "--threads", threads, *NO_LOOKUP) as port:
        served, direct = medians(
            settings,
            served=lambda: Client(port).complete(INVENTING, NEW_TOKENS),
            direct=lambda: model.generate(INVENTING, **fixed, **plain),
        )
    yield Row("one client", "smollm2", threads, NEW_TOKENS / served, NEW_TOKENS / direct, "/s")

    # Greedy search would soon repeat itself, so the story is sampled.
    tasks = {
        "quoting": partial(model.generate, QUOTING, **fixed, do_sample=False),
        "inventing": partial(model.chat, INVENTING, **fixed, temperature=0.7, seed=1),
    }
    for case, task in tasks.items():
        ahead, behind = medians(settings, on=task, off=partial(task, prompt_lookup_num_tokens=0))
        yield Row("lookup", case, threads, NEW_TOKENS / ahead, NEW_TOKENS / behind, "/s")


def embedding(settings: Settings) -> Iterator[Row]:
    """Offline, the 32 sentences are tokenized, padded, run as one batch, and pooled."""
    rounds, sentences = 10, (PASSAGE.splitlines()[2:] * 2)[:32]
    options = onward.SessionOptions(intra_op_num_threads=settings.threads)
    session = onward.InferenceSession(resolve_model(suite.MINILM), options)
    path: Path = download(suite.MINILM.replace("onnx/model.onnx", "tokenizer.json"))
    tokenizer = compile_tokenizer(path.read_text("utf-8"))

    def offline() -> None:
        rows = [tokenizer.encode(sentence).ids for sentence in sentences]
        ids = np.array([[*row, *[0] * (max(map(len, rows)) - len(row))] for row in rows])
        mask = (ids > 0).astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums = (session.run(None, feed)[0] * mask[..., None]).sum(1)
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)

    def embed(client: Client, sentence: str) -> None:
        # OpenAI's client asks for base64 too.
        json.load(client.send("/v1/embeddings", {"input": sentence, "encoding_format": "base64"}))

    with servers.onward_server(suite.MINILM, "--threads", settings.threads) as port:
        served, direct = medians(
            settings,
            served=partial(servers.in_parallel, port, [[x] * rounds for x in sentences], embed),
            direct=offline,
        )
    yield Row("embedding", "minilm", settings.threads, 32 * rounds / served, 32 / direct, "/s")


def serving(settings: Settings) -> Iterator[Row]:
    """These take long, so they run only for the last number of threads."""
    if not settings.is_last:
        return
    for name in filter(settings.wants, MODELS):
        yield from against_llama_server(name, settings)
    if settings.wants("library"):
        yield from within_onward(settings)
    if settings.wants("minilm"):
        yield from embedding(settings)
