"""Models from the Hugging Face Hub, with the real client and a small server in the Hub's place."""

import errno
import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import onward
import pytest
from huggingface_hub import constants, file_download, hf_api
from onward import genai
from onward._cli import main
from onward._hub import resolve_model
from onward.errors import Fail, InvalidArgument, InvalidGraph

import onnx
from generation.test_safetensors import shard
from support import small_language_models as small
from support import small_safetensors

COMMIT = "c" * 40
REPOSITORY = "owner/name"


def digest(contents):
    return hashlib.sha256(contents).hexdigest()


class Hub(http.server.BaseHTTPRequestHandler):
    """It serves the server's `files` under any name and revision, and notes the revisions."""

    def answer(self):
        files, parts = self.server.files, urlsplit(self.path).path.split("/")
        if "resolve" in parts:
            revision, *name = parts[parts.index("resolve") + 1 :]
            self.server.revisions.add(unquote(revision))
            body = files["/".join(name)]
        elif "tree" in parts:
            entries = [{"path": x, "size": len(files[x]), "oid": digest(files[x])} for x in files]
            body = json.dumps([{"type": "file", **entry} for entry in entries]).encode()
        else:
            body = json.dumps({"id": REPOSITORY, "sha": COMMIT}).encode()
        self.send_response(200)
        headers = {"Content-Length": len(body), "ETag": digest(body), "X-Repo-Commit": COMMIT}
        if self.path.endswith((".onnx", ".data")):
            headers |= {"X-Xet-Hash": digest(body), "X-Xet-Refresh-Route": self.server.url}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The client has its default settings. Only the transfer by Xet is replaced."""
    folder = small.reciter(tmp_path / "original", "abc")
    (folder / "onnx").mkdir()
    for name in ("model.onnx", "model_q4.onnx"):
        model = onnx.load(folder / "model.onnx")
        onnx.save(
            model, folder / "onnx" / name, save_as_external_data=True, location=f"{name}.data"
        )
    (folder / "model.onnx").rename(folder / "model.safetensors")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files = {x.relative_to(folder).as_posix(): x.read_bytes() for x in folder.rglob("*.*")}
    server.revisions, server.cache = set(), tmp_path / "cache"
    server.url = f"http://127.0.0.1:{server.server_port}"

    def xet_get(*, incomplete_path, xet_file_data, **_):
        by_hash = {digest(contents): contents for contents in server.files.values()}
        incomplete_path.write_bytes(by_hash[xet_file_data.file_hash])

    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    settings = {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
    settings |= {"HF_HUB_CACHE": str(server.cache), "HF_HUB_DISABLE_XET": False}
    settings |= {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}
    settings |= {"HF_HUB_DISABLE_TELEMETRY": True}
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    monkeypatch.setattr(file_download, "xet_get", xet_get)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def next_token(path):
    (logits,) = onward.InferenceSession(path).run(None, {"input_ids": [small.tokens_of("a")]})
    return [np.argmax(logits)]


def download_model():
    names = ("onnx/model.onnx", "onnx/model.onnx.data")
    return [Path(huggingface_hub.hf_hub_download(REPOSITORY, name)) for name in names]


def test_a_model_finds_its_data_among_the_caches_blobs(hub, tmp_path):
    model, data = download_model()
    assert model.resolve().parents[1] == data.resolve().parents[1] == hub.cache / "blobs"
    assert model.resolve().parent != data.resolve().parent
    (tmp_path / "shortcut.onnx").symlink_to(model)
    assert next_token(model) == next_token(tmp_path / "shortcut.onnx") == small.tokens_of("b")
    assert main(["run", f"hf://{REPOSITORY}/onnx/model_q4.onnx"]) == 0
    assert genai.load(REPOSITORY).generate("^") == "abc"


@pytest.mark.parametrize("link", ["data", "blob", "blobs"])
def test_a_link_that_leaves_the_cache_is_refused(link, hub, tmp_path):
    model, data = download_model()
    shutil.copyfile(model.resolve(), model.with_name("copy.onnx"))
    moved = {"data": data, "blob": data.resolve(), "blobs": hub.cache / "blobs"}[link]
    moved.resolve().rename(tmp_path / "outside")
    moved.unlink(missing_ok=True)
    moved.symlink_to(tmp_path / "outside")
    with pytest.raises(InvalidGraph, match="outside the model's folder"):
        next_token(model.with_name("copy.onnx"))


def test_only_what_is_needed_is_fetched_and_then_serves_offline(hub, monkeypatch):
    assert genai.load(REPOSITORY, variant="q4").generate("^") == "abc"
    assert sorted(x.name for x in hub.cache.glob("*/snapshots/**/*.*")) == [
        "config.json",
        "model_q4.onnx",
        "model_q4.onnx.data",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert genai.load(REPOSITORY, variant="q4").generate("^") == "abc"
    with pytest.raises(Fail, match="cannot reach"):
        genai.load("owner/other")


def serve_safetensors(hub, folder):
    hub.files = {x.name: x.read_bytes() for x in folder.iterdir()} | {"pytorch_model.bin": b"old"}


def test_safetensors_are_fetched_by_name_and_then_serve_offline(hub, tmp_path, rng, monkeypatch):
    folder = small_safetensors.llama(tmp_path / "llama", rng)
    expected = genai.load(folder).generate("Hi", max_new_tokens=9)
    shard(folder)
    serve_safetensors(hub, folder)
    assert genai.Model(REPOSITORY).type == "llama"
    assert {x.name for x in hub.cache.glob("*/snapshots/*/*")} == {x.name for x in folder.iterdir()}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert genai.load(REPOSITORY).generate("Hi", max_new_tokens=9) == expected


@pytest.mark.parametrize(("key", "value"), [("model_type", "mamba"), ("hidden_act", "relu2")])
def test_no_weights_are_fetched_for_what_cannot_run(key, value, hub, tmp_path, rng):
    serve_safetensors(hub, small_safetensors.llama(tmp_path / "llama", rng, **{key: value}))
    with pytest.raises(onward.errors.NotImplemented, match=f"{REPOSITORY}.*{key}.*{value}"):
        genai.load(REPOSITORY)
    assert not list(hub.cache.glob("**/*.safetensors"))


def test_a_filtered_download_serves_offline(hub, monkeypatch):
    huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=["*.json", "onnx/model.*"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert genai.load(REPOSITORY).generate("^") == "abc"


@pytest.mark.parametrize(
    ("address", "revision"),
    [
        (f"{REPOSITORY}@v2", "v2"),
        (f"{REPOSITORY}@refs/pr/1", "refs/pr/1"),
        (f"models/{REPOSITORY}@a%2Fb", "a/b"),
        (f"models/{REPOSITORY}", "main"),
        (f"spaces/{REPOSITORY}", "main"),
    ],
)
def test_addresses(address, revision, hub):
    assert next_token(resolve_model(f"hf://{address}/onnx/model.onnx")) == small.tokens_of("b")
    assert genai.load(address).generate("^") == genai.load(f"hf://{address}").generate("^") == "abc"
    assert hub.revisions == {revision}


@pytest.mark.parametrize("address", ["hf://owner/name", "hf://owner", "hf://model/a/b/m.onnx"])
def test_a_wrong_address_is_named(address):
    with pytest.raises(InvalidArgument, match="expected hf://owner/repo"):
        resolve_model(address)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        RuntimeError("Data processing error: No space left on device (os error 28)"),
    ],
)
def test_a_full_cache_is_no_lost_connection(error, hub, monkeypatch):
    def fail(**_):
        raise error

    monkeypatch.setattr(file_download, "xet_get", fail)
    with pytest.raises(Fail, match=r"cannot write .* to the cache .*No space left on device"):
        genai.load(REPOSITORY)


def test_an_unwritable_cache_is_no_lost_connection(hub):
    hub.cache.touch()
    with pytest.raises(Fail, match=r"cannot write .* to the cache .*HF_HUB_CACHE"):
        resolve_model(f"hf://{REPOSITORY}/onnx/model.onnx")
