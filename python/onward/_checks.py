"""Checks of arguments that several modules share."""

from onward.errors import InvalidArgument


def require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise InvalidArgument(f"expected {name} to be a str, got {value!r}")
