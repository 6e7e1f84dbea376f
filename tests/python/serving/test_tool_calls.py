"""Calls of tools in each family's format, from scripted tokens and from forced grammars."""

import json
import re

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from served_models import scripted

from support import small_language_models as small
from support.servers import serve

ARGUMENTS = '{"city": "Oslo"}'
CALL = '{"name": "weather", "arguments": ' + ARGUMENTS + "}"
SECOND = '{"name": "clock", "arguments": {}}'
FORMATS = {
    "qwen": (
        "<tool_call>",
        {"Let me see.\n": False, "<tool_call>": False, f"\n{CALL}\n": False, "</tool_call>": False},
    ),
    "qwen in pieces": (
        "<tool_call>",
        {
            "Let me see.<tool": False,
            f"_call>{CALL}</tool_call>\n<tool_call>{SECOND}</tool_": False,
            "call> ": False,
        },
    ),
    "llama": ("ipython", {CALL.replace("arguments", "parameters"): False}),
    "llama with a tag": (
        "ipython",
        {"<|python_tag|>": True, CALL.replace("arguments", "parameters"): False},
    ),
    "mistral": ("[TOOL_CALLS]", {"[TOOL_CALLS]": True, f" [{CALL}, {SECOND}]": False}),
    "newer mistral": (
        "[TOOL_CALLS] [ARGS]",
        {"[TOOL_CALLS]": True, "weather": False, "[ARGS]": True, ARGUMENTS: False},
    ),
    "malformed": ("<tool_call>", {"Oh <tool_call>": False, '{"name": "weather", ': False}),
    "unknown": ("ipython", {'{"name": "Ann", "age": 3}': False}),
}
"""Each has the words by which its template is known, and the tokens that its model says."""

TEMPLATE = """{{ tools | tojson }}{% for m in messages %}{{ m.role }}: {{ m.content }}
{% for call in m.tool_calls %}{{ call.function.arguments.keys() | list }}{% endfor %}{% endfor %}"""
SCHEMA = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/city"}},
    "$defs": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "clock"}},
]
ASKING = [{"role": "user", "content": "Is it warm?"}]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    root = tmp_path_factory.mktemp("tools")
    folders = [
        scripted(root / name, pieces, f"{{# {words} #}}{TEMPLATE}")
        for name, (words, pieces) in FORMATS.items()
    ]
    with serve(*folders) as server:
        yield server.client()


def calls_in(message):
    return [(x.function.name, json.loads(x.function.arguments)) for x in message.tool_calls or []]


@pytest.mark.parametrize("model", list(FORMATS)[:-2])
def test_calls_are_found_whole_and_in_a_stream(model, client):
    request = {"model": model, "messages": ASKING, "tools": TOOLS}
    (whole,) = client.chat.completions.create(**request).choices
    expected = [("weather", {"city": "Oslo"})] + [("clock", {})] * (
        model in ("qwen in pieces", "mistral")
    )
    assert (calls_in(whole.message), whole.finish_reason) == (expected, "tool_calls")
    assert whole.message.content == ("Let me see." if "qwen" in model else None)
    assert re.fullmatch(
        r"[a-z0-9]{9}" if "mistral" in model else r"call_\w+", whole.message.tool_calls[0].id
    )

    state = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**request, stream=True):
        state.handle_chunk(chunk)
    (streamed,) = state.get_final_completion().choices
    assert (calls_in(streamed.message), streamed.finish_reason) == (expected, "tool_calls")
    assert (streamed.message.content or None) == whole.message.content

    result = {"role": "tool", "tool_call_id": whole.message.tool_calls[0].id, "content": "Yes"}
    request["messages"] = [*ASKING, whole.message, result]
    assert (
        client.chat.completions.create(**request, tool_choice="none").choices[0].finish_reason
        == "stop"
    )


@pytest.mark.parametrize("model", ["malformed", "unknown"])
def test_what_is_no_call_stays_text(model, client):
    request = {"model": model, "messages": ASKING, "tools": TOOLS}
    (choice,) = client.chat.completions.create(**request).choices
    expected = "".join(FORMATS[model][1])
    assert (choice.message.content, choice.message.tool_calls) == (expected, None)
    chunks = client.chat.completions.create(**request, stream=True)
    assert "".join(x.choices[0].delta.content or "" for x in chunks) == expected


@pytest.mark.parametrize("model", FORMATS)
def test_a_call_can_be_forced(model, client):
    request = {"model": model, "messages": ASKING, "tools": TOOLS, "max_tokens": 500}
    request |= {
        "temperature": 2,
        "seed": 1,
        "logit_bias": {small.EOS: 100, small.tokens_of("]")[0]: 10},
        "n": 4,
    }
    named = {"type": "function", "function": {"name": "clock"}}
    for choice in client.chat.completions.create(**request, tool_choice=named).choices:
        assert (calls_in(choice.message), choice.message.content) == ([("clock", {})], None)
    for choice in client.chat.completions.create(**request, tool_choice="required").choices:
        allowed = [("clock", {}), ("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
        assert choice.finish_reason == "tool_calls"
        assert all(call in allowed for call in calls_in(choice.message))


@pytest.mark.parametrize(
    "model", ["qwen", "llama with a tag", "mistral", "newer mistral", "malformed"]
)
def test_a_strict_tool_holds_a_call_to_its_schema(model, client):
    schema = SCHEMA | {"$defs": {"city": {"const": "Lima"}}}
    tools = [
        {"type": "function", "function": {"name": "weather", "parameters": schema, "strict": True}}
    ]
    (choice,) = client.chat.completions.create(
        model=model, messages=ASKING, tools=tools, parallel_tool_calls=False, max_tokens=200
    ).choices
    assert calls_in(choice.message) == [("weather", {"city": "Lima"})]
