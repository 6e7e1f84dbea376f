"""Reading the rows of CSV, TSV, JSON Lines, JSON and Parquet files, one at a time."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from onward import _extras
from onward.errors import InvalidArgument, NoSuchFile

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 50


def plain_name(name: str) -> str:
    """Return a column's name without what people vary: letter case, and how words are joined."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Row:
    place: str
    """This is where it is, as in "line 7 of 'a.csv'"."""
    cells: Mapping[str, Any]
    """These are under their columns' plain names."""

    def refuse(self, problem: str) -> InvalidArgument:
        return InvalidArgument(f"{self.place} {problem}; mend or remove it")

    def value(self, column: str) -> Any:
        value = self.cells.get(plain_name(column))
        if isinstance(value, str):
            value = value.replace("\r\n", "\n").strip()
        if value is None or value == "" or value != value:  # A NaN is not equal to itself.
            raise self.refuse(f"has nothing in '{column}'")
        return value

    def text(self, column: str) -> str:
        value = self.value(column)
        if not isinstance(value, str | int | float):
            raise self.refuse(f"has a {type(value).__name__} in '{column}', and no text")
        if re.search("[\ud800-\udfff]", text := str(value)):
            raise self.refuse(f"has half of a character in '{column}'")
        return text


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: Callable[[], Iterator[Row]]


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeError:
        raise InvalidArgument(f"'{path}' is not text in UTF-8; save it as that") from None
    except FileNotFoundError:
        raise NoSuchFile(f"there is no file '{path}'; check the path") from None
    except OSError as error:
        raise InvalidArgument(f"cannot read '{path}': {error.strerror}") from None


def _sheet_rows(path: Path, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that has anything in it, with the number of its first line."""
    csv.field_size_limit(2**31 - 1)
    with open_text(path, newline="") as file:
        reader, line = csv.reader(file, skipinitialspace=True, **dialect), 1
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InvalidArgument(
                f"line {line} of '{path}' has quotes that do not pair up ({error}); put the whole "
                "cell in quotes, and double those within it"
            ) from None


def _find_header(path: Path, known: Collection[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, and the header with its line. What is above the header is a title."""

    def hits(cells: list[str]) -> int:
        return sum(plain_name(cell) in known for cell in cells)

    choices = []
    for delimiter in "\t" * (path.suffix.lower() == ".tsv") + _DELIMITERS:
        rows = list(itertools.islice(_sheet_rows(path, delimiter=delimiter), _SAMPLED_ROWS))
        if not rows:
            raise InvalidArgument(f"'{path}' is empty")
        width, count = max(Counter(len(x) for _, x in rows).items(), key=lambda x: x[::-1])
        line, header = next(
            itertools.chain(
                (row for row in rows if hits(row[1]) >= 2),
                (row for row in rows if len(row[1]) >= width),
            )
        )
        choices.append(((hits(header), count * (width > 1)), (delimiter, line, header)))
    return max(choices, key=lambda choice: choice[0])[1]


def _has_raw_quotes(path: Path) -> bool:
    """Return whether a file with tabs has quotes as part of its texts, as most data sets do."""
    try:
        return not all(_sheet_rows(path, delimiter="\t", strict=True))
    except InvalidArgument:
        return True


def _read_sheet(path: Path, known: Collection[str]) -> Table:
    delimiter, first, header = _find_header(path, known)
    names = list(map(plain_name, header))
    is_raw = delimiter == "\t" and _has_raw_quotes(path)
    quoting = csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL

    def rows() -> Iterator[Row]:
        for line, cells in _sheet_rows(path, delimiter=delimiter, strict=True, quoting=quoting):
            # Files that were joined repeat their header.
            if line <= first or cells == header:
                continue
            place = f"line {line} of '{path}'"
            if len(cells) > len(header):
                raise InvalidArgument(
                    f"{place} has {len(cells)} cells, and the header {len(header)}; put a cell "
                    f"that has a {delimiter!r} in quotes"
                )
            yield Row(place, dict(zip(names, cells, strict=False)))

    return Table(path, [name.strip() for name in header], rows)


def _as_record(value: Any, place: str) -> dict[str, Any]:
    if isinstance(value, list):
        return {"messages": value}
    if not isinstance(value, dict):
        raise InvalidArgument(f"expected {place} to be a JSON object, got {value!r:.40}")
    return value


def _of_records(path: Path, records: Callable[[], Iterator[tuple[str, Any]]]) -> Table:
    def rows() -> Iterator[Row]:
        for place, value in records():
            yield Row(place, {plain_name(k): x for k, x in _as_record(value, place).items()})

    columns: dict[str, str] = {}
    for place, value in itertools.islice(records(), _SAMPLED_ROWS):
        columns = columns | {plain_name(name): name for name in _as_record(value, place)} | columns
    if not columns:
        raise InvalidArgument(f"'{path}' is empty")
    return Table(path, list(columns.values()), rows)


def _read_json_lines(path: Path, _known: Collection[str]) -> Table:
    def records() -> Iterator[tuple[str, Any]]:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                place = f"line {number} of '{path}'"
                # Files that were joined may each start with a byte-order mark.
                if line := line.lstrip("\ufeff").strip():
                    try:
                        yield place, json.loads(line)
                    except (ValueError, RecursionError) as error:
                        reason = getattr(error, "msg", error)
                        raise InvalidArgument(
                            f"{place} is not JSON ({reason}); write each example whole on one "
                            "line, or name the file .json if it is one list"
                        ) from None

    return _of_records(path, records)


def _read_json(path: Path, known: Collection[str]) -> Table:
    with open_text(path) as file:
        try:
            items = json.load(file)
        except (json.JSONDecodeError, RecursionError) as error:
            if getattr(error, "msg", "") == "Extra data":
                return _read_json_lines(path, known)
            raise InvalidArgument(f"'{path}' is not JSON: {error}") from None
    if not isinstance(items, list):
        raise InvalidArgument(f"expected '{path}' to be a list, with an object for each example")
    return _of_records(path, lambda: ((f"item {i} of '{path}'", x) for i, x in enumerate(items, 1)))


def _read_parquet(path: Path, _known: Collection[str]) -> Table:
    _extras.require("train", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    def records() -> Iterator[tuple[str, Any]]:
        try:
            with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                batches = (batch.to_pylist() for batch in file.iter_batches(64, use_threads=False))
                for number, record in enumerate(itertools.chain.from_iterable(batches), 1):
                    yield f"row {number} of '{path}'", record
        except (OSError, pyarrow.ArrowException) as error:
            raise InvalidArgument(f"cannot read '{path}' as Parquet: {error}") from None

    return _of_records(path, records)


READERS: dict[str, Callable[[Path, Collection[str]], Table]] = {
    ".csv": _read_sheet,
    ".tsv": _read_sheet,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json,
    ".parquet": _read_parquet,
}
"""Each takes the plain names that the columns are likely to have."""
