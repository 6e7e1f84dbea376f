"""What a model is given for each row of a table, or for each picture in a folder."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from onward._data import columns as usual
from onward._data.columns import Columns
from onward._data.images import IMAGE_SUFFIXES, ImagePreparation, Picture, opened
from onward._data.labels import as_number
from onward._data.preparation import FeaturePreparation, Interface, Preparation
from onward._data.tables import Row, Table, plain_name
from onward._data.texts import TextPreparation
from onward.errors import InvalidArgument

_Kind = TypeVar("_Kind", bound=Preparation, covariant=True)

ROW_NUMBERS = {"", "id", "index", "unnamed:_0"}

Labelled = tuple[str, Any, str]
"""This is an example's place, what the model is given, and its label."""


@dataclass(frozen=True)
class TableInputs(Generic[_Kind]):
    """The columns that a model reads, and how a row's cells become what `preparation` takes."""

    names: list[str]
    preparation: _Kind
    read: Callable[[Row], Any]


def is_shown(path: Path, root: Path) -> bool:
    return not any(x.startswith((".", "__MACOSX")) for x in path.relative_to(root).parts)


def is_picture(path: Path, root: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and is_shown(path, root) and not path.is_dir()


def _check_picture(example: Labelled, root: Path) -> Labelled:
    place, picture, _ = example
    try:
        with opened(picture if isinstance(picture, bytes) else root / picture, 1):
            return example
    except InvalidArgument as error:
        raise InvalidArgument(f"{place}: {error}" if place else str(error)) from None


def readable_pictures(examples: Iterator[Labelled], root: Path) -> Iterator[Labelled]:
    """Decode each picture once, on all cores, so that a bad one is found now."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while some := list(itertools.islice(examples, 64)):
            yield from pool.map(_check_picture, some, itertools.repeat(root))


def located(pictures: Sequence[Picture], root: Path) -> list[Picture]:
    return [x if isinstance(x, bytes) else root / x for x in pictures]


def image_preparation(model: Interface, path: Path) -> ImagePreparation:
    preparation = model.preparation()
    if not isinstance(preparation, ImagePreparation):
        raise InvalidArgument(f"'{path}' holds pictures, but the model takes no single image")
    return preparation


def require_table_kind(model: Interface) -> None:
    if not model.kind:
        names = ", ".join(f"'{port['name']}'" for port in model.inputs)
        raise InvalidArgument(
            f"the model takes {names}, which no table can give; save those in an .npz file"
        )


def listed_pictures(
    model: Interface, table: Table, columns: Columns
) -> TableInputs[ImagePreparation]:
    column, *others = columns.find_inputs(table, usual.IMAGES, "the pictures")
    if others:
        raise InvalidArgument("the model takes one picture; give one --column")

    def picture(row: Row) -> str | bytes:
        # The Hub's data sets have a picture's contents or its path, in one cell.
        value = row.value(column)
        value = value.get("bytes") or value.get("path") if isinstance(value, dict) else value
        return value if isinstance(value, bytes) else str(value).replace("\\", "/")

    return TableInputs([column], image_preparation(model, table.path), picture)


def features(
    model: Interface, table: Table, columns: Columns, label: str | None
) -> TableInputs[FeaturePreparation]:
    stored = model.preparation()
    if isinstance(stored, FeaturePreparation) and not columns.inputs:
        columns = replace(columns, inputs=stored.columns)
    others = {plain_name(label or ""), *ROW_NUMBERS}
    rest = tuple(x for x in map(plain_name, table.columns) if x not in others)
    names = columns.find_inputs(table, [rest], "the features")
    width = (model.inputs[0]["shape"] or [])[1]
    if isinstance(width, int) and width != len(names):
        raise InvalidArgument(
            f"the model takes {width} numbers, and '{table.path}' has the columns {names}"
            f"{' beside its label' * bool(label)}; name each of the model's with --column"
        )

    def number(row: Row, name: str) -> float:
        if (value := as_number(text := row.text(name))) is None:
            raise row.refuse(f"has '{text:.40}' in '{name}', where a number such as 1234.5 belongs")
        return value

    return TableInputs(
        names, FeaturePreparation(names), lambda row: [number(row, x) for x in names]
    )


def text_preparation(model: Interface, max_length: int | None) -> TextPreparation:
    preparation = model.preparation()
    if not isinstance(preparation, TextPreparation):
        raise InvalidArgument("the model takes no text; give its inputs in an .npz file")
    if max_length and not preparation.fills_length:
        return replace(preparation, max_length=min(max_length, preparation.max_length))
    return preparation


def texts(
    model: Interface, table: Table, columns: Columns, max_length: int | None
) -> TableInputs[TextPreparation]:
    names = columns.find_inputs(table, [*usual.TEXTS, *usual.PAIRS], "the texts")
    if len(names) > 2:
        raise InvalidArgument("the model takes one text or a pair; give one --column or two")

    def read(row: Row) -> str | tuple[str, ...]:
        return row.text(names[0]) if len(names) == 1 else tuple(map(row.text, names))

    return TableInputs(names, text_preparation(model, max_length), read)
