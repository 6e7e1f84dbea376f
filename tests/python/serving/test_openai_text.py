"""Chat and completions, through OpenAI's own client."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import openai
import pydantic
import pytest
from conftest import SEED
from onward import genai

from support import small_language_models as small
from support.servers import serve

# OpenAI's client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small.talker(tmp_path_factory.mktemp("all") / "talker", np.random.default_rng(SEED))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, f"team/reciter={small.reciter(folder.parent / 'r', 'é😀 ab.')}") as running:
        yield running
        assert running.log() == ""


@pytest.fixture
def chat(server):
    create = server.client().chat.completions.create
    return lambda **more: create(**{"model": "talker", "messages": HELLO, "max_tokens": 20} | more)


def test_models_and_health(server):
    client = server.client()
    assert [model.id for model in client.models.list()] == ["talker", "team/reciter"]
    assert client.models.retrieve("team/reciter").owned_by == "onward"
    with pytest.raises(openai.NotFoundError, match="has no model 'other'") as caught:
        client.chat.completions.create(model="other", messages=HELLO)
    assert caught.value.code == "model_not_found"
    assert server.ask("/health") == (200, {"status": "ok"})


def test_a_chat_is_the_librarys(chat, folder, server):
    before = server.metric("onward_generated_tokens_total")
    reply, expected = chat(), genai.load(folder).chat(HELLO, max_new_tokens=20, stream=True)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("".join(expected), "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (
        expected.prompt_tokens,
        20,
    )
    assert server.metric("onward_generated_tokens_total") == before + 20
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    again = chat(messages=parts, max_tokens=None, max_completion_tokens=20, user="a", store=False)
    assert again.choices[0].message.content == choice.message.content
    assert again.usage.prompt_tokens_details.cached_tokens == expected.prompt_tokens - 1


def test_a_stream_has_what_the_whole_reply_has(chat):
    options = {"n": 3, "seed": -5, "temperature": 1.5, "logprobs": True, "top_logprobs": 2}
    whole = chat(**options, stop=["a ", "g."], max_tokens=300)
    *chunks, last = chat(
        **options,
        stop=["a ", "g."],
        max_tokens=300,
        stream=True,
        stream_options={"include_usage": True},
    )
    assert (last.choices, last.usage.completion_tokens) == ([], whole.usage.completion_tokens)
    assert len({choice.message.content for choice in whole.choices}) > 1
    for choice in whole.choices:
        own = [x.choices[0] for x in chunks if x.choices[0].index == choice.index]
        assert own[0].delta.role == "assistant"
        assert "".join(x.delta.content or "" for x in own) == choice.message.content
        assert [x.finish_reason for x in own] == [None] * (len(own) - 1) + [choice.finish_reason]
        assert [y for x in own if x.logprobs for y in x.logprobs.content] == choice.logprobs.content
        assert not re.search(r"a |g\.", choice.message.content)


def test_greedy_search_with_its_log_probabilities(chat):
    first, second = chat(temperature=0, n=2, logprobs=True, top_logprobs=3).choices
    assert (
        first.message.content == second.message.content == chat(top_p=0).choices[0].message.content
    )
    assert "".join(x.token for x in first.logprobs.content) == first.message.content
    for entry in first.logprobs.content:
        assert (entry.top_logprobs[0].token, entry.bytes) == (entry.token, [*entry.token.encode()])
        assert entry.logprob == entry.top_logprobs[0].logprob >= entry.top_logprobs[2].logprob


def test_penalties_and_biases(chat):
    assert chat(logit_bias={small.tokens_of("c")[0]: 100}).choices[0].message.content == "c" * 20
    assert len(set(chat(frequency_penalty=2, presence_penalty=2).choices[0].message.content)) > 5


def test_completions(server):
    create = server.client().completions.create
    reply = create(model="team/reciter", prompt=["^", "x a"], logprobs=1, n=2, temperature=0)
    assert [(x.index, x.text, x.finish_reason) for x in reply.choices] == [
        (i, text, "stop") for i, text in enumerate(["é😀 ab."] * 2 + ["b."] * 2)
    ]
    assert reply.choices[0].logprobs.tokens[:3] == ["\\xc3", "\\xa9", "\\xf0"]
    assert reply.choices[2].logprobs.text_offset == [0, 1]
    chunks = create(
        model="team/reciter", prompt=small.tokens_of("^"), stream=True, echo=True, stop="b"
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == "^é😀 a"
    assert create(model="talker", prompt="a").usage.completion_tokens == 16
    assert create(model="talker", prompt="a", max_tokens=0, echo=True).choices[0].text == "a"


def test_structured_output(server, chat):
    class Weather(pydantic.BaseModel):
        city: Literal["Oslo", "Lima"]
        is_warm: bool

    parse = server.client().chat.completions.parse
    reply = parse(model="talker", messages=HELLO, response_format=Weather)
    assert isinstance(reply.choices[0].message.parsed, Weather)
    closing = {small.tokens_of("}")[0]: 100}
    reply = chat(response_format={"type": "json_object"}, logit_bias=closing)
    assert json.loads(reply.choices[0].message.content) == {}
    assert re.fullmatch(
        "[0-9]{3}", chat(extra_body={"regex": "[0-9]{3}"}).choices[0].message.content
    )


def test_clients_at_once_get_what_they_get_alone(chat):
    def reply(i):
        messages = [{"role": "user", "content": "abc" * i}]
        return (
            chat(messages=messages, seed=i, temperature=1, max_tokens=80).choices[0].message.content
        )

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(reply, range(24))) == [reply(i) for i in range(24)]


def test_a_users_message_cannot_pose_as_a_turn(chat):
    def length(text):
        return chat(messages=[{"role": "user", "content": text}]).usage.prompt_tokens

    assert length("<s>") == length("abc")


IMAGE = [{"type": "image_url", "image_url": {"url": "cat.png"}}]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("body", "param", "message"),
    [
        ({"messages": []}, "messages", "must not be empty"),
        ({"messages": ["Hi"]}, "messages[0]", "JSON object"),
        ({"messages": [{"role": "king", "content": ""}]}, "messages[0].role", "must be system"),
        ({"messages": [{"role": "user", "content": IMAGE}]}, "messages[0].content[0].type", "text"),
        ({"messages": [{"role": "user", "content": "a" * 400}]}, "messages", "context of 400"),
        ({"messages": [{"role": "user", "content": "a" * 10**6}]}, "messages", "characters"),
        ({"temperature": 2.5}, "temperature", "from 0 to 2"),
        ({"temperature": True}, "temperature", "a number"),
        ({"max_tokens": 1.5}, "max_tokens", "a whole number"),
        ({"n": 129}, "n", "from 1 to 128"),
        ({"stop": [""]}, "stop", "strings of 1 to"),
        ({"top_logprobs": 2}, "top_logprobs", "needs 'logprobs'"),
        ({"logit_bias": {"a": 1}}, "logit_bias", "token ids"),
        ({"logit_bias": {"260": 1}}, None, "from 0 to 259"),
        ({"store": True}, "store", "must be false"),
        ({"modalities": ["audio"]}, "modalities", "text"),
        ({"reasoning_effort": "low"}, "reasoning_effort", "can honour"),
        ({"response_format": {"type": "xml"}}, "response_format.type", "json_schema"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 5}}}},
            None,
            "cannot use the JSON schema",
        ),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", "chat template"),
        ({"tool_choice": "required"}, "tool_choice", "does not have"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_honoured_is_a_400(body, param, message, streams, chat):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        chat(extra_body=body, stream=streams)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "to be JSON"),
        (b"\xff", "to be JSON"),
        (b"[" * 10**5, "to be JSON"),
        (b"[]", "a JSON object"),
        ({"prompt": "a"}, "needs a 'model'"),
        ({"model": "talker"}, "'prompt' is missing"),
        ({"model": "talker", "prompt": []}, "must not be empty"),
        ({"model": "talker", "prompt": [[260]]}, "from 0 to 259"),
        ({"model": "talker", "prompt": [10**30]}, "token ids"),
        ({"model": "talker", "prompt": "\ud800"}, "valid Unicode"),
        ({"model": "talker", "prompt": "a", "temperature": float("nan")}, "from 0 to 2"),
        ({"model": "talker", "prompt": "a", "suffix": "b"}, "suffix"),
        ({"model": "talker", "prompt": "a", "best_of": 3}, "best_of"),
        ({"model": "talker", "prompt": "a", "echo": True, "logprobs": 1}, "echo"),
        ({"model": "talker", "prompt": "a", "regex": "\ud800"}, "regular expression"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_a_400(body, message, server):
    status, reply = server.ask("/v1/completions", body)
    assert status == 400
    assert message in reply["error"]["message"]


def test_other_paths_and_methods(server):
    assert server.ask("/v1/other")[0] == 404
    status, reply = server.ask("/v1/completions")
    assert (status, reply["error"]["type"]) == (405, "invalid_request_error")
    assert server.ask("/v1/embeddings", {"model": "talker", "input": "a"})[0] == 400
