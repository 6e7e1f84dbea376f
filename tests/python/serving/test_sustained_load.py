"""Ten minutes of mixed requests, bad ones and dropped connections, against too small a cache."""

import contextlib
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from served_models import encoder

from models import llama
from support import small_language_models as small
from support.servers import serve

SECONDS = float(os.environ.get("ONWARD_TEST_LOAD_SECONDS", "600"))
MEMORY = "process_resident_memory_bytes"
BAD = [b"{", {"prompt": "a" * 900}, {"prompt": "a", "top_p": 7}, {"prompt": "a", "regex": "("}]


def completion(rng):
    opening = "The same opening. " * int(rng.integers(6))
    body = {"prompt": opening + "".join(rng.choice(list("abc "), rng.integers(1, 150)))}
    body |= {"max_tokens": int(rng.integers(1, 100)), "seed": int(rng.integers(99))}
    extras = [
        {},
        {"n": 3},
        {"logprobs": 2},
        {"stop": "a"},
        {"regex": f"[a-c]{{{rng.integers(99)}}}"},
    ]
    return body | extras[rng.integers(len(extras))]


def act(server, rng, known):
    """Make one request. Those in `known` must get the same reply each time."""
    kind = rng.integers(8)
    if kind == 0:
        assert server.ask("/v1/completions", BAD[rng.integers(len(BAD))])[0] == 400
    elif kind == 1:
        with socket.create_connection(("127.0.0.1", server.port)) as raw:
            raw.sendall(
                b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
    elif kind in (2, 3):
        body = completion(rng) | {"stream": bool(kind == 2)}
        with contextlib.closing(server.send("/v1/completions", body)) as connection:
            assert kind == 3 or connection.getresponse().readline().startswith(b"data: ")
    elif kind == 4:
        assert server.ask("/v1/embeddings", {"input": "a" * int(rng.integers(1, 60))})[0] == 200
    elif kind == 5:
        messages = [{"role": "user", "content": completion(rng)["prompt"]}]
        body = {"messages": messages, "max_tokens": 40, "stream": True}
        assert server.ask("/v1/chat/completions", body)[1].endswith("data: [DONE]\n\n")
    else:
        body, expected = known[rng.integers(len(known))]
        assert server.ask("/v1/completions", body)[1]["choices"] == expected


@pytest.mark.full
def test_memory_stays_flat(tmp_path, rng):
    llama.write_onnx(small.LLAMA, "int4", tmp_path / "text", rng)
    folders = small.add_tokenizer(tmp_path / "text"), encoder(tmp_path / "vectors", rng)
    with serve(*folders, "--cache-size=320K") as server:
        bodies = [completion(rng) for _ in range(200)]
        known = [(body, server.ask("/v1/completions", body)[1]["choices"]) for body in bodies]

        def keep_busy(own, end):
            while time.monotonic() < end:
                act(server, own, known)

        sizes = []
        with ThreadPoolExecutor(16) as pool:
            for _ in range(10):
                list(pool.map(keep_busy, rng.spawn(16), [time.monotonic() + SECONDS / 10] * 16))
                sizes.append(server.metric(MEMORY) / 2**20)
        server.wait_for("onward_http_requests_in_progress", 0)
        server.wait_for("onward_cache_used_bytes", 0)
        totals = [server.metric(f"onward_{x}_total") for x in ("http_requests", "preemptions")]
        print(f"requests and preemptions: {totals}; MiB: {np.round(sizes, 1)}")
        assert min(totals) > 0
        assert np.median(sizes[5:]) < np.median(sizes[1:5]) + 4
        assert server.log() == ""
