"""Reading a request's JSON, so that no field is misread or silently ignored."""

import json
from typing import Any, NoReturn

from onward._serving.replies import Refusal

_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    bytes: "a file",
    list: "a list",
    dict: "an object",
}


class Fields:
    """The members of a JSON object. One that is null counts as left out."""

    def __init__(self, value: Any, path: str = "") -> None:
        if not isinstance(value, dict):
            role = f"'{path}'" if path else "the body"
            raise Refusal(400, f"expected {role} to be a JSON object", param=path or None)
        self._unread = {name: x for name, x in value.items() if x is not None}
        self._prefix = path and path + "."

    @classmethod
    def parse(cls, body: bytes) -> "Fields":
        try:
            return cls(json.loads(body))
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"expected the body to be JSON: {error}") from None

    def path(self, name: str) -> str:
        return self._prefix + name

    def refuse(self, name: str, message: str, status: int = 400) -> NoReturn:
        raise Refusal(status, f"'{self.path(name)}' {message}", param=self.path(name))

    def get(self, name: str, *kinds: type, default: Any = None) -> Any:
        if name not in self._unread:
            return default
        value = self._unread.pop(name)
        if type(value) not in kinds and not (type(value) is int and float in kinds):
            self.refuse(name, f"must be {' or '.join(_KINDS[kind] for kind in kinds)}")
        return value

    def require(self, name: str, *kinds: type) -> Any:
        if name not in self._unread:
            self.refuse(name, "is missing")
        return self.get(name, *kinds)

    def number(self, name: str, kind: type, least: float, most: float, default: Any = None) -> Any:
        value = self.get(name, kind)
        if value is not None and not least <= value <= most:
            self.refuse(name, f"must be from {least} to {most}")
        return default if value is None else value

    def choice(self, name: str, *options: Any) -> Any:
        """Return one of the options. The first is the default."""
        value = self._unread.pop(name, options[0])
        if value not in options:
            self.refuse(name, f"must be {' or '.join(map(json.dumps, options))} on this server")
        return value

    def child(self, name: str) -> "Fields":
        return Fields(self.get(name, dict, default={}), self.path(name))

    def children(self, name: str, items: list[Any]) -> list["Fields"]:
        return [Fields(item, f"{self.path(name)}[{i}]") for i, item in enumerate(items)]

    def skip(self, *names: str) -> None:
        """Accept fields that do not change the result."""
        for name in names:
            self._unread.pop(name, None)

    def finish(self) -> None:
        """Refuse any field that has not been read."""
        for name in self._unread:
            self.refuse(name[:80], "is not a parameter that this server can honour; leave it out")


def texts_or_tokens(fields: Fields, name: str, most: int) -> list[str | list[int]]:
    """Read a text, a list of token ids, or a list of either."""

    def is_tokens(value: Any) -> bool:
        return isinstance(value, list) and all(type(x) is int and 0 <= x < 2**31 for x in value)

    given = fields.require(name, str, list)
    if given == []:
        fields.refuse(name, "must not be empty")
    items = [given] if isinstance(given, str) or is_tokens(given) else given
    if not all(isinstance(item, str) or (item and is_tokens(item)) for item in items):
        fields.refuse(name, "must be a string, a list of token ids, or a list of those")
    if len(items) > most:
        fields.refuse(name, f"may have at most {most} items", 413)
    return list(items)
