"""Writes src/providers/cpu/compute/text/unicode_tables.inc from the Unicode data that Python carries."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

TARGET = Path(__file__).parent.parent / "src/providers/cpu/compute/text/unicode_tables.inc"
CODES = range(sys.maxunicode + 1)


# Python maps a few characters to several. These give Unicode's simple, one-to-one mappings.
def lower(character: str) -> str:
    return character.lower()[0]


def upper(character: str) -> str:
    return next(x for x in (character.upper(), character.title(), character) if len(x) == 1)


def case_runs(convert: Callable[[str], str]) -> list[str]:
    runs: list[list[int]] = []
    for code in CODES:
        shift = ord(convert(chr(code))) - code
        if shift == 0:
            continue
        if runs:
            first, last, step, last_shift = runs[-1]
            gap = code - last
            if shift == last_shift and (gap == step or (first == last and gap == 2)):
                runs[-1] = [first, code, gap, shift]
                continue
        runs.append([code, code, 1, shift])
    return ["{{{},{},{},{}}}".format(*run) for run in runs]


def category_runs() -> list[str]:
    groups = groupby(CODES, lambda code: unicodedata.category(chr(code)))
    return [f'{{{next(codes)},"{name}"}}' for name, codes in groups]


def table(declaration: str, entries: Iterable[str]) -> str:
    body = textwrap.fill(", ".join(entries), 100, break_on_hyphens=False)
    return f"constexpr {declaration}[] = {{\n{body}}};\n"


if __name__ == "__main__":
    parts = [
        f"// Written by tools/unicode_tables.py, from Unicode {unicodedata.unidata_version}.\n",
        table("CaseRun kToLower", case_runs(lower)),
        table("CaseRun kToUpper", case_runs(upper)),
        table("CategoryRun kCategories", category_runs()),
    ]
    TARGET.write_text("\n".join(parts))
