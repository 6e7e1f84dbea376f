"""Reading the values of flags. Each function is a `type` for argparse."""

import argparse
import json
import math
import re
from typing import Any

from onward import _core
from onward._providers import full_name, get_all_providers, lacks_extra


def expected(what: str, text: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"expected {what}, got '{text}'")


def _number(text: str) -> float:
    """Text that is no number becomes NaN, which lies in no range."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise expected("a whole number above 0", text)
    return int(text)


def not_negative(text: str) -> float:
    if not _number(text) >= 0:
        raise expected("a number of 0 or more", text)
    return float(text)


def share(text: str) -> float:
    if not 0 <= _number(text) < 1:
        raise expected("a number from 0 to below 1", text)
    return float(text)


def byte_count(text: str) -> int:
    """Read a size such as 512M or 1.5GiB. Each unit is 1,024 of the one before."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())
    count = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if count == 0:
        raise expected("a size such as 512M or 2G", text)
    return count


def provider(text: str) -> str:
    name = full_name(text)
    if not (name in _core.provider_names() or name in get_all_providers() or lacks_extra(name)):
        raise expected(f"one of {', '.join(get_all_providers())}", text)
    return name


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), json.loads(value)
    except (ValueError, RecursionError):
        raise expected("a name and a value in JSON, such as suppress_tokens=[5,6]", text) from None
