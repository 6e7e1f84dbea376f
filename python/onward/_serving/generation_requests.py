"""From the bodies of OpenAI's requests for text to what the engine is given."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onward._serving.fields import Fields, texts_or_tokens
from onward._serving.language import LanguageService
from onward._serving.replies import Refusal
from onward._serving.tool_calls import Tool, ToolFormat
from onward.genai._guidance import Guidance
from onward.genai._reply import Reply

MAX_SEQUENCES = 128
"""This limits `n` times the number of prompts."""
MAX_SCHEMA_BYTES = 128 << 10
MAX_STOPS = 16
MAX_STOP_LENGTH = 256
MAX_TOKEN_LENGTH = 64
"""A text with more characters than this for each token of the context is not even tokenized."""


@dataclass
class GenerationRequest:
    streams: bool
    reports_usage: bool
    search: dict[str, Any]
    stop: list[str]
    guidance: Guidance | None
    submissions: list[Callable[[], Reply]] = field(default_factory=list)
    echoes: list[str] = field(default_factory=list)
    """Holds, for each prompt, what comes before the text that is generated."""
    tool_format: ToolFormat | None = None
    tool_names: list[str] = field(default_factory=list)


def _limit_schema(fields: Fields, name: str, value: Any) -> Any:
    if len(json.dumps(value)) > MAX_SCHEMA_BYTES:
        fields.refuse(name, f"may have at most {MAX_SCHEMA_BYTES} bytes", 413)
    return value


def _read_guidance(fields: Fields) -> Guidance | None:
    given = {
        name: _limit_schema(fields, name, fields.get(name, str)) for name in ("regex", "grammar")
    }
    form = fields.child("response_format")
    kind = form.choice("type", "text", "json_object", "json_schema")
    if kind == "json_object":
        given["json_schema"] = {"type": "object"}
    elif kind == "json_schema":
        about = form.child("json_schema")
        given["json_schema"] = _limit_schema(about, "schema", about.require("schema", dict))
        about.skip("name", "description", "strict")
        about.finish()
    form.finish()
    return Guidance.take_from(given)


def _read_sampling(fields: Fields) -> dict[str, Any]:
    search = {
        "temperature": fields.number("temperature", float, 0, 2),
        "top_p": fields.number("top_p", float, 0, 1),
        "top_k": fields.number("top_k", int, -1, 2**31 - 1),
        "min_p": fields.number("min_p", float, 0, 1),
        "seed": fields.get("seed", int),
    }
    search = {name: value for name, value in search.items() if value is not None}
    count = fields.number("n", int, 1, MAX_SEQUENCES, 1)
    if "seed" in search:
        search["seed"] %= 2**53
    if "top_k" in search:
        search["top_k"] = max(search["top_k"], 0)
    if search or count > 1:
        search |= {"do_sample": True, "num_beams": 1}
    if search.get("temperature") == 0 or search.get("top_p") == 0 or search.get("top_k") == 1:
        # Only sampling gives several sequences, so there it is left with one token to draw from.
        greedy = {"temperature": 1, "top_k": 2, "top_p": 1e-9}
        search |= greedy if count > 1 else {"temperature": 0}
    return search | {"num_return_sequences": count}


def _read_common(fields: Fields, new_tokens: int) -> GenerationRequest:
    search = _read_sampling(fields) | {
        "max_new_tokens": new_tokens,
        "min_new_tokens": fields.number("min_tokens", int, 0, 2**31 - 1),
        "presence_penalty": fields.number("presence_penalty", float, -2, 2),
        "frequency_penalty": fields.number("frequency_penalty", float, -2, 2),
        "repetition_penalty": fields.number("repetition_penalty", float, 0.01, 100),
    }
    if fields.get("ignore_eos", bool):
        search["min_new_tokens"] = new_tokens
    if biases := fields.get("logit_bias", dict):
        if not all(
            re.fullmatch("[0-9]{1,9}", token) and type(bias) in (int, float) and abs(bias) <= 100
            for token, bias in biases.items()
        ):
            fields.refuse("logit_bias", "must map token ids to numbers from -100 to 100")
        search["logit_bias"] = {int(token): bias for token, bias in biases.items()}
    stop = fields.get("stop", str, list, default=[])
    stop = [stop] if isinstance(stop, str) else stop
    if len(stop) > MAX_STOPS or not all(
        isinstance(x, str) and 0 < len(x) <= MAX_STOP_LENGTH for x in stop
    ):
        fields.refuse(
            "stop", f"must be up to {MAX_STOPS} strings of 1 to {MAX_STOP_LENGTH} characters"
        )
    streams, options = fields.get("stream", bool, default=False), fields.child("stream_options")
    reports_usage = options.get("include_usage", bool, default=False)
    options.choice("include_obfuscation", False)
    options.finish()
    fields.skip("user", "metadata", "safety_identifier", "prompt_cache_key")
    return GenerationRequest(streams, reports_usage, search, stop, _read_guidance(fields))


def _too_long(service: LanguageService, name: str, size: str) -> Refusal:
    message = (
        f"the prompt has {size}, and the model's context of {service.model._context_length} tokens "
        "must hold the reply too; shorten it"
    )
    return Refusal(400, message, param=name, code="context_length_exceeded")


def _limit_text(service: LanguageService, name: str, length: int) -> None:
    if length > MAX_TOKEN_LENGTH * service.model._context_length:
        raise _too_long(service, name, f"{length} characters")


def _add_prompt(
    request: GenerationRequest, service: LanguageService, name: str, tokens: list[int]
) -> None:
    model = service.model
    if len(tokens) >= model._context_length:
        raise _too_long(service, name, f"{len(tokens)} tokens")
    markers = request.tool_format.markers if request.tool_format else ()
    ids = {marker: model._vocabulary.token_id(marker) for marker in markers}
    given = {option: value for option, value in request.search.items() if value is not None}
    options = model._options(service.search | given)
    # A grammar may take long to compile, so that is done here and not on the event loop.
    rules = model._model._rules(options, request.guidance)
    if "logprobs" in request.search:
        model._model._grammars.bytes_of(0)
    shown = {token: marker for marker, token in ids.items() if token is not None}
    request.submissions.append(
        partial(
            model._submit,
            tokens,
            options,
            rules,
            request.stop,
            continues=name == "prompt",
            shown=shown,
        )
    )


def read_completion(fields: Fields, service: LanguageService) -> GenerationRequest:
    prompts = texts_or_tokens(fields, "prompt", MAX_SEQUENCES)
    usual = service.search.get("max_new_tokens", 16)
    request = _read_common(fields, fields.number("max_tokens", int, 0, 2**31 - 1, usual))
    count = request.search["num_return_sequences"]
    if count * len(prompts) > MAX_SEQUENCES:
        fields.refuse("n", f"times the number of prompts may be at most {MAX_SEQUENCES}")
    echoes = fields.get("echo", bool)
    if (likeliest := fields.number("logprobs", int, 0, 20)) is not None:
        request.search["logprobs"] = likeliest
        if echoes:
            fields.refuse("echo", "cannot be used with 'logprobs', since prompts are not scored")
    fields.choice("best_of", count, 1)
    fields.choice("suffix", "")
    fields.finish()
    vocabulary = service.model._vocabulary
    for prompt in prompts:
        _limit_text(service, "prompt", len(prompt))
        if isinstance(prompt, str):
            tokens = service.tokenize(partial(service.model._encode, prompt))
        else:
            tokens = prompt
        _add_prompt(request, service, "prompt", tokens)
        if echoes and not isinstance(prompt, str):
            prompt = vocabulary.decode(prompt, special=False)
        request.echoes.append(str(prompt) if echoes else "")
    return request


def _read_content(message: Fields) -> str:
    content = message.get("content", str, list, default="")
    if isinstance(content, str):
        return content
    parts = message.children("content", content)
    for part in parts:
        part.choice("type", "text")
    return "\n".join(part.require("text", str) for part in parts)


def _read_call(call: Fields) -> dict[str, Any]:
    """Templates take a call's arguments as an object, where the API has them as text."""
    function = call.child("function")
    name, arguments = function.require("name", str), function.require("arguments", str, dict)
    try:
        arguments = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        function.refuse("arguments", "must be JSON")
    return {
        "id": call.get("id", str, default=""),
        "type": call.choice("type", "function"),
        "function": {"name": name, "arguments": arguments},
    }


def _read_message(message: Fields) -> dict[str, Any]:
    role = message.require("role", str)
    if role not in ("system", "developer", "user", "assistant", "tool"):
        message.refuse("role", "must be system, developer, user, assistant or tool")
    read: dict[str, Any] = {
        "role": "system" if role == "developer" else role,
        "content": _read_content(message),
    }
    read |= {x: given for x in ("name", "tool_call_id") if (given := message.get(x, str))}
    if calls := message.get("tool_calls", list):
        read["tool_calls"] = [_read_call(x) for x in message.children("tool_calls", calls)]
    # Clients send a reply back with all that they have added to it.
    if role != "assistant":
        message.finish()
    return read


def _read_tools(
    fields: Fields, request: GenerationRequest, service: LanguageService
) -> list[Any] | None:
    """Set up the request for calls, and return the tools that the template is to show."""
    given = _limit_schema(fields, "tools", fields.get("tools", list, default=[]))
    choice = fields.get("tool_choice", str, dict, default="auto")
    are_several = fields.get("parallel_tool_calls", bool, default=True)
    tools, is_strict = [], False
    for tool in fields.children("tools", given):
        tool.choice("type", "function")
        function = tool.child("function")
        if not re.fullmatch(r"[\w.-]{1,128}", name := function.require("name", str), re.ASCII):
            function.refuse("name", "must be letters, digits, '_', '.' and '-'")
        nothing = {"additionalProperties": False}
        tools.append(Tool(name, function.get("parameters", dict, default=nothing)))
        is_strict |= function.get("strict", bool, default=False)
    if isinstance(choice, dict):
        named = Fields(choice, "tool_choice")
        named.choice("type", "function")
        name = named.child("function").require("name", str)
        tools, choice, are_several = [x for x in tools if x.name == name], "required", False
    if choice not in ("none", "auto", "required"):
        fields.refuse("tool_choice", "must be none, auto, required or a function")
    if choice == "required" and not tools:
        fields.refuse("tool_choice", "asks for a tool that 'tools' does not have")
    if choice == "none" or not tools:
        return None
    if (form := service.tool_format) is None:
        fields.refuse(
            "tools", "needs a chat template that calls tools as Qwen, Llama 3 or Mistral do"
        )
    if request.guidance:
        fields.refuse("tools", "cannot be used with 'response_format', 'regex' or 'grammar'")
    request.tool_format, request.tool_names = form, [tool.name for tool in tools]

    def spell(marker: str) -> str:
        token = service.model._vocabulary.token_id(marker)
        is_symbol = token is not None and service.model._model._grammars.is_one_symbol(token)
        return f"<[{token}]>" if is_symbol else json.dumps(marker)

    if choice == "required" or is_strict or not are_several:
        grammar = form.grammar(
            tools, spell, is_forced=choice == "required", are_several=are_several
        )
        request.guidance = Guidance("grammar", grammar)
    return list(given)


def read_chat(fields: Fields, service: LanguageService) -> GenerationRequest:
    if not service.can_chat:
        fields.refuse("model", "names a model without a chat template; use /v1/completions")
    given = fields.require("messages", list)
    if not given:
        fields.refuse("messages", "must not be empty")
    messages = [_read_message(message) for message in fields.children("messages", given)]
    # A model whose context has no limit still needs one on its replies.
    whole = service.search.get("max_new_tokens", min(service.model._context_length, 2**17))
    older = fields.number("max_tokens", int, 1, 2**31 - 1, whole)
    request = _read_common(fields, fields.number("max_completion_tokens", int, 1, 2**31 - 1, older))
    likeliest = fields.number("top_logprobs", int, 0, 20, 0)
    if fields.get("logprobs", bool):
        request.search["logprobs"] = likeliest
    elif likeliest:
        fields.refuse("top_logprobs", "needs 'logprobs' to be true")
    tools = _read_tools(fields, request, service)
    variables = fields.get("chat_template_kwargs", dict, default={})
    if (effort := fields.get("reasoning_effort", str)) is not None:
        if "reasoning_effort" not in (service.template(has_tools=tools is not None) or ""):
            fields.refuse("reasoning_effort", "is not a parameter that this model can honour")
        variables["reasoning_effort"] = effort
    fields.choice("store", False)
    fields.choice("modalities", ["text"])
    fields.choice("service_tier", "auto", "default")
    fields.finish()
    _limit_text(service, "messages", len(str(messages)) + len(str(variables)))
    tokens = service.tokenize(
        partial(service.model._chat_encoder.encode, messages, tools, variables)
    )
    _add_prompt(request, service, "messages", tokens)
    request.echoes.append("")
    return request
