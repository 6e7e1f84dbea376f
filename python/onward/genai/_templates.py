"""Chat templates. They come with a stranger's model, so they run in jinja2's sandbox."""

import datetime
import functools
import json
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from onward.errors import InvalidArgument


class _GenerationTag(Extension):
    """The `generation` tag, with which some templates mark the assistant's text for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, **options: Any) -> str:
    """Replace jinja2's own filter, which escapes for HTML and sorts the keys."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    return environment.from_string(text)


def literals(template: str) -> list[str]:
    """Return the pieces of literal text in a template, without its code."""
    tree = _compiled(template).environment.parse(template)
    strings = [each.value for each in tree.find_all(nodes.Const) if isinstance(each.value, str)]
    return strings + [each.data for each in tree.find_all(nodes.TemplateData)]


@functools.lru_cache(maxsize=8)
def variables_of(template: str) -> set[str]:
    """Return the names that a template reads from its caller. A broken template has none."""
    try:
        return meta.find_undeclared_variables(_compiled(template).environment.parse(template))
    except (TemplateError, RecursionError):
        return set()


def render(template: str, variables: dict[str, Any]) -> str:
    try:
        return _compiled(template).render(variables)
    except Exception as error:  # A template is a program, and can fail in any way.
        raise InvalidArgument(f"the chat template failed: {error}") from error
