"""Embeddings and reranking, against onnxruntime on each text alone."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import openai
import pytest
from conftest import SEED
from onward._cli import main
from onward._serving.batching import cheapest_groups
from served_models import encoder

from support import small_language_models as small
from support.servers import serve

TEXTS = ["a", "Some longer words", "é😀", "b c d"]
POOLINGS = {
    "mean": ({"pooling_mode_mean_tokens": True}, lambda x: x.mean(0)),
    "cls": ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
    "last": ({"pooling_mode": "lasttoken"}, lambda x: x[-1]),
    "weighted": (
        {"pooling_mode_weightedmean_tokens": True},
        lambda x: np.average(x, 0, np.arange(1, len(x) + 1)),
    ),
    "two": (
        {"pooling_mode_max_tokens": True, "pooling_mode_mean_sqrt_len_tokens": True},
        lambda x: np.r_[x.max(0), x.sum(0) / len(x) ** 0.5],
    ),
    "unnormalized": ({"pooling_mode": "mean", "modules": ["Pooling"]}, lambda x: x.mean(0)),
    "unsaid": ({}, lambda x: x.mean(0)),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("encoders")


@pytest.fixture(scope="module")
def server(root):
    rng = np.random.default_rng(SEED)
    folders = [encoder(root / name, rng, **config) for name, (config, _) in POOLINGS.items()]
    with serve(*folders, encoder(root / "ranker", rng, ranks=True) / "model.onnx") as running:
        yield running
        assert running.log() == ""


def output(folder, first, second=None):
    parts = [[1, *small.tokens_of(first), 2], [*small.tokens_of(second), 2] if second else []]
    ids, kinds = (
        np.array([parts[0] + parts[1]]),
        np.array([[0] * len(parts[0]) + [1] * len(parts[1])]),
    )
    feed = {"input_ids": ids, "token_type_ids": kinds, "attention_mask": np.ones_like(ids)}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)[0][0]


def expected(root, model, text):
    vector = POOLINGS[model][1](output(root / model, text))
    return vector if model == "unnormalized" else vector / np.linalg.norm(vector)


@pytest.mark.parametrize("model", POOLINGS)
def test_pooling_is_as_the_files_say(model, server, root):
    reply = server.client().embeddings.create(model=model, input=TEXTS)
    assert reply.usage.prompt_tokens == sum(len(text.encode()) + 2 for text in TEXTS)
    for i, (text, entry) in enumerate(zip(TEXTS, reply.data, strict=True)):
        assert entry.index == i
        assert entry.embedding == pytest.approx(expected(root, model, text), abs=1e-4)
    assert ("name none" in server.about["models"][model]) == (model == "unsaid")


def test_the_flag_overrides_the_files(server, root):
    with serve(root / "mean", "--pooling", "first") as own:
        assert "first pooling" in own.about["models"]["mean"]
        (entry,) = own.client().embeddings.create(model="mean", input="abc").data
    vector = output(root / "mean", "abc")[0]
    assert entry.embedding == pytest.approx(vector / np.linalg.norm(vector), abs=1e-4)


def test_requests_at_once_each_get_their_own(server, root):
    def embed(text):
        create = server.client().embeddings.create
        return create(model="mean", input=text, encoding_format="float").data[0].embedding

    texts = ["ab" * (i % 9) + str(i) for i in range(32)]
    with ThreadPoolExecutor(16) as pool:
        for text, vector in zip(texts, pool.map(embed, texts), strict=True):
            assert vector == pytest.approx(expected(root, "mean", text), abs=1e-4)


def test_groups_trade_padding_for_runs():
    assert cheapest_groups([5, 6, 7, 300, 301], can_pad=True) == [slice(0, 3), slice(3, 5)]
    assert cheapest_groups([5, 5, 6], can_pad=False) == [slice(0, 2), slice(2, 3)]


def test_tokens_long_texts_and_bad_ones(server, root):
    def embed(given, **more):
        return server.client().embeddings.create(model="cls", input=given, **more).data[0].embedding

    assert embed([1, *small.tokens_of("ab"), 2], dimensions=8) == embed("ab")
    assert embed("a" * 10**5, extra_body={"truncate": True}) == embed("a" * 62)
    for given, more, message in [
        ("a" * 63, {}, "more than the 64 tokens"),
        ([], {}, "must not be empty"),
        (["a", 5], {}, "must be a string"),
        ([[5], [999]], {}, "999"),
        ("a", {"dimensions": 4}, "must be 8"),
    ]:
        with pytest.raises(openai.BadRequestError, match=message):
            embed(given, **more)
    assert server.ask("/v1/embeddings", {"model": "cls", "input": ["a"] * 2049})[0] == 413


def test_reranking(server, root):
    body = {"query": "why?", "documents": [*TEXTS[:3], {"text": TEXTS[3]}], "top_n": 3}
    reply = server.client().post("/rerank", body=body, cast_to=object)
    scores = [1 / (1 + np.exp(-output(root / "ranker", "why?", text)[0])) for text in TEXTS]
    order = np.argsort(scores)[:0:-1]
    assert [(x["index"], x["document"]["text"]) for x in reply["results"]] == [
        (i, TEXTS[i]) for i in order
    ]
    assert [x["relevance_score"] for x in reply["results"]] == pytest.approx(
        [scores[i] for i in order], abs=1e-4
    )
    assert server.ask("/v1/rerank", {"query": "a", "documents": []})[0] == 400


def test_a_module_that_is_not_in_the_graph_is_refused(tmp_path, rng, capsys):
    encoder(tmp_path, rng, pooling_mode="mean", modules=["Pooling", "Dense"])
    assert main(["serve", str(tmp_path), "--port", "0"]) == 1
    assert "needs the module Dense" in capsys.readouterr().err
    (tmp_path / "modules.json").write_text(json.dumps({}))
    assert main(["serve", str(tmp_path), "--port", "0"]) == 1
    assert "modules.json' to be a JSON list" in capsys.readouterr().err
