"""Who may use the server, its limits, and how work ends."""

import contextlib
import json
import signal
import socket

import numpy as np
import openai
import pytest
from conftest import SEED
from onward._cli import main
from served_models import endless

from support.servers import serve

# OpenAI's client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

SHORT = {"prompt": "a secret", "max_tokens": 2}
LONG = {"prompt": "a", "max_tokens": 190_000, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return endless(tmp_path_factory.mktemp("endless"), np.random.default_rng(SEED))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--max-requests=3", "--max-body=1M", "--allow-host=Proxy.test") as running:
        yield running
        assert running.log() == ""


def test_it_listens_on_loopback_and_checks_the_host(server):
    assert server.about["url"] == server.url
    for host in ("localhost", f"LOCALHOST:{server.port}", "[::1]:80", "proxy.test"):
        assert server.ask("/v1/models", headers={"Host": host})[0] == 200
    for host in ("rebound.test", "localhost.rebound.test:80", "127.0.0.1.test", ""):
        assert server.ask("/", headers={"Host": host})[0] == 403


def test_other_origins_are_refused(server):
    assert server.ask("/v1/completions", SHORT, {"Origin": server.url})[0] == 200
    for origin in ("null", "http://other.test", "http://127.0.0.1:1"):
        with contextlib.closing(server.send("/v1/completions", SHORT, {"Origin": origin})) as sent:
            response = sent.getresponse()
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (403, None)


def test_other_addresses_need_a_key_or_a_flag(folder, capsys, monkeypatch):
    monkeypatch.delenv("ONWARD_API_KEY", raising=False)
    for flags, message in [
        (["--host", "0.0.0.0"], "set ONWARD_API_KEY or --api-key, or allow that with --insecure"),
        (["--host", "0.0.0.0", "--api-key", ""], "the API key is empty"),
        (["--port", "0", "nowhere.onnx"], "there is no file or folder 'nowhere.onnx'"),
        (["--port", "0", str(folder)], "two models are called"),
    ]:
        assert main(["serve", *flags, str(folder)]) == 1
        assert message in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(folder), "--port", str(taken.getsockname()[1])]) == 1
    assert "try another --host or --port" in capsys.readouterr().err


def test_a_key_guards_all_but_health_and_the_page(folder):
    with serve(folder, ONWARD_API_KEY="sesame") as server:
        assert len(server.client("sesame").models.list().data) == 1
        with pytest.raises(openai.AuthenticationError):
            server.client("sesam").completions.create(model=folder.name, prompt="a")
        paths = ("/", "/health", "/metrics", "/v1/models", "/v2", "/other")
        assert [server.ask(path)[0] for path in paths] == [200, 200, 401, 401, 401, 401]


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert server.ask("/v1/completions", b"", {"Content-Length": str(2**20 + 1)})[0] == 413
    with socket.create_connection(("127.0.0.1", server.port)) as raw:
        raw.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n")
        raw.sendall(b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001)
        assert raw.recv(12) == b"HTTP/1.1 413"
    form = {"type": "json_schema", "json_schema": {"schema": {"description": "a" * 2**17}}}
    assert server.ask("/v1/completions", SHORT | {"response_format": form})[0] == 413


def test_a_schema_can_name_nothing_to_be_fetched(server, tmp_path):
    (tmp_path / "schema.json").write_text('{"const": 1}')
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        decoy.setblocking(False)
        for address in (
            f"http://127.0.0.1:{decoy.getsockname()[1]}/a",
            (tmp_path / "schema.json").as_uri(),
        ):
            form = {"type": "json_schema", "json_schema": {"schema": {"$ref": address}}}
            assert server.ask("/v1/completions", SHORT | {"response_format": form})[0] == 400
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert server.ask("/v1/completions", SHORT | {"model": str(tmp_path)})[0] == 404


@pytest.mark.parametrize("streams", [False, True])
def test_a_full_queue_is_a_429_and_clients_that_leave_free_it(streams, server):
    connections = [server.send("/v1/completions", LONG | {"stream": streams}) for _ in range(3)]
    server.wait_for("onward_requests_running", 3)
    with pytest.raises(openai.RateLimitError):
        server.client().completions.create(model=None, prompt="a")
    assert server.ask("/health")[0] == 200
    for connection in connections:
        connection.close()
    server.wait_for("onward_http_requests_in_progress", 0)
    server.wait_for("onward_cache_used_bytes", 0)
    assert server.ask("/v1/completions", SHORT)[0] == 200


def test_a_request_that_fails_midway_gets_an_error(folder):
    with serve(folder, "--cache-size=64K") as server:
        body = {"prompt": "a", "n": 4, "max_tokens": 99, "ignore_eos": True}
        status, reply = server.ask("/v1/completions", body)
        assert (status, reply["error"]["type"]) == (500, "server_error")
        with pytest.raises(openai.APIError, match="does not fit the cache"):
            list(
                server.client().completions.create(
                    model=None, prompt="a", stream=True, extra_body=body
                )
            )
        assert server.ask("/v1/completions", SHORT)[0] == 200


def test_sigterm_lets_running_requests_finish(folder):
    with serve(folder) as server:
        body = LONG | {
            "max_tokens": 8000,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        response = server.send("/v1/completions", body).getresponse()
        server.process.send_signal(signal.SIGTERM)
        *_, usage, last = response.read().decode().strip().split("\n\n")
        assert json.loads(usage.removeprefix("data: "))["usage"]["completion_tokens"] == 8000
        assert last == "data: [DONE]"
        assert (server.process.wait(60), server.log()) == (0, "")
