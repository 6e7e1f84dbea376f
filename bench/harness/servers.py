"""Starting `onward serve` or llama-server, and loading it with clients that cost little."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Completion:
    """The seconds from a request's start to its first token, and to its end."""

    first: float
    end: float


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def send(self, path: str, body: Any = None) -> http.client.HTTPResponse:
        data = None if body is None else json.dumps(body).encode()
        method = "GET" if body is None else "POST"
        self._connection.request(method, path, data, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"{path} gave {response.status}: {response.read()[:500]!r}")
        return response

    def complete(self, prompt: Sequence[int] | str, tokens: int) -> Completion:
        """Stream exactly this many tokens, chosen greedily."""
        body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        start = time.perf_counter()
        # llama-server closes its connection after a stream.
        with contextlib.closing(self._connection):
            response = self.send("/v1/completions", body)
            text = response.readline()
            first = time.perf_counter() - start
            text += response.read()
        end = time.perf_counter() - start
        last = json.loads(text.split(b"data: ")[-2])
        if last["usage"]["completion_tokens"] != tokens:
            raise SystemExit(f"expected {tokens} tokens, got {last}")
        return Completion(first, end)


@contextlib.contextmanager
def _running(command: Sequence[object]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*map(str, command), "--port", str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(arguments, stdout=quiet, stderr=quiet) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError):
                    Client(port).send("/health").read()
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"this did not start: {' '.join(arguments)}")
            yield port
        finally:
            process.kill()


def onward_server(*arguments: object) -> contextlib.AbstractContextManager[int]:
    """Run a server, and give its port."""
    return _running([sys.executable, "-m", "onward", "serve", *arguments])


def llama_server(*arguments: object) -> contextlib.AbstractContextManager[int]:
    return _running([f"{os.environ['ONWARD_LLAMA_CPP']}/bin/llama-server", *arguments])


def in_parallel(
    port: int, shares: Sequence[Sequence[Item]], ask: Callable[[Client, Item], Result]
) -> tuple[list[Result], float]:
    """Have a client for each share ask for its items in turn. Return all results, and the time."""

    def work(share: Sequence[Item]) -> list[Result]:
        client = Client(port)
        return [ask(client, item) for item in share]

    start = time.perf_counter()
    with ThreadPoolExecutor(len(shares)) as pool:
        results = [result for own in pool.map(work, shares) for result in own]
    return results, time.perf_counter() - start
