"""The examples that calibrate and check a quantized model. Each is read when it is needed."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from onward import _core
from onward._data import dynamic_sizes, model_inputs
from onward._data.arrays import ArrayExamples
from onward._data.columns import Columns
from onward._data.examples import Arrays, Records
from onward._data.formats import format_of
from onward._data.images import ImagePreparation
from onward._data.preparation import Interface, Preparation
from onward._data.tables import open_text
from onward._data.texts import TextPreparation
from onward.errors import InvalidArgument

Data = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]
Example = tuple[str, Arrays]
"""This is what errors call an example, and the model's inputs for it."""

USUAL_COUNT = 256
_MOST_HELD_OUT = 64
_MADE_UP_COUNT = 8


@dataclass(frozen=True)
class Examples:
    """The first `held_out` of them only check the result."""

    count: int
    held_out: int
    read: Callable[[int], Example]
    preparation: str = ""

    @classmethod
    def of(cls, count: int, read: Callable[[int], Example], preparation: str = "") -> "Examples":
        if count < 2:
            raise InvalidArgument(
                "expected at least 2 examples, one to calibrate with and one to check the result, "
                f"got {count}; about {USUAL_COUNT} are best"
            )
        return cls(count, min(max(count // 4, 1), _MOST_HELD_OUT), read, preparation)


def shuffled(count: int, most: int) -> list[int]:
    """Pick rows at random, since data is often sorted. They are the same each time."""
    return list(map(int, np.random.default_rng(0).choice(count, min(count, most), replace=False)))


def _batch_size(ports: "list[_core.Port]") -> int:
    """Return 1, unless all inputs have one fixed number of rows."""
    sizes = {(port["shape"] or [1])[0] for port in ports if not port["has_default"]}
    size = sizes.pop() if len(sizes) == 1 else 1
    return max(size, 1) if isinstance(size, int) else 1


def _sampled(
    total: int, size: int, most: int, read: Callable[[list[int]], Example], preparation: str = ""
) -> Examples:
    """`read` takes the rows of one batch of this size."""
    rows = shuffled(total, most * size)
    if 0 < len(rows) < 2 * size and size > 1:
        raise InvalidArgument(
            f"the model takes {size} rows at a time, so the data needs at least {2 * size}, "
            f"and has {total}"
        )
    return Examples.of(
        len(rows) // size, lambda i: read(rows[i * size : (i + 1) * size]), preparation
    )


def _of_arrays(arrays: ArrayExamples, ports: "list[_core.Port]", most: int) -> Examples:
    arrays.fit_unlabelled(ports)
    ranks = {port["name"]: len(port["shape"]) for port in ports if port["shape"] is not None}
    # A model may take one example with no axis for the batch.
    unbatched = {name for name, x in arrays.arrays.items() if ranks.get(name) == len(x.shape) - 1}

    def read(rows: list[int]) -> Example:
        batch = arrays.batch(np.array(rows))
        feeds = {name: x[0, ...] if name in unbatched else x for name, x in batch.items()}
        return f"row {rows[0]} of {arrays.name}, counted from 0", feeds

    return _sampled(len(arrays), 1 if unbatched else _batch_size(ports), most, read)


def _of_feeds(feeds: Iterable[Mapping[str, Any]], most: int) -> Examples:
    """A list is sampled. Of anything else the first are taken, since it may have no end."""

    def checked(number: int, feed: object) -> Arrays:
        if not isinstance(feed, Mapping):
            raise InvalidArgument(
                f"expected each example to be a dict of inputs, but number {number} is a "
                f"{type(feed).__name__}"
            )
        return dict(feed)

    def read(rows: list[int]) -> Example:
        feed = feeds[rows[0]] if isinstance(feeds, Sequence) else records.batch(np.array(rows))
        return f"example {rows[0]}", checked(rows[0], feed)

    if isinstance(feeds, Sequence):
        return _sampled(len(feeds), 1, most, read)
    first = itertools.starmap(checked, enumerate(itertools.islice(feeds, most)))
    records = Records(first, lambda some: dict(some[0]), has_fingerprint=False)
    return _sampled(len(records), 1, most, read)


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise InvalidArgument(f"'{path}' is not text in UTF-8; save it as that")
            if line.strip():
                yield f"line {number} of '{path}'", line.strip()


def _raw_inputs(
    path: Path, model: Interface, columns: Columns, max_length: int | None
) -> tuple[Preparation, Iterator[tuple[str, Any]]]:
    """Return a preparation, and each example's place with what that preparation takes."""
    kind = format_of(path)
    if kind == "text":
        return model_inputs.text_preparation(model, max_length), _lines(path)
    if kind == "folder":
        files = sorted(x for x in path.rglob("*") if model_inputs.is_picture(x, path))
        if not files:
            raise InvalidArgument(f"'{path}' has no pictures; name a file of the data instead")
        places = ((f"'{x}'", x.relative_to(path).as_posix()) for x in files)
        return model_inputs.image_preparation(model, path), places
    model_inputs.require_table_kind(model)
    table = columns.open(path)
    inputs: model_inputs.TableInputs[Preparation]
    if model.kind == TextPreparation.kind:
        inputs = model_inputs.texts(model, table, columns, max_length)
    elif model.kind == ImagePreparation.kind:
        inputs = model_inputs.listed_pictures(model, table, columns)
    else:
        label = None if columns.inputs else columns.find_label(table, is_needed=False)
        inputs = model_inputs.features(model, table, columns, label)
    return inputs.preparation, ((row.place, inputs.read(row)) for row in table.rows())


def _of_file(
    path: Path, model: Interface, columns: Columns, max_length: int | None, most: int
) -> Examples:
    preparation, raw = _raw_inputs(path, model, columns, max_length)
    root, description = path if path.is_dir() else path.parent, str(preparation)
    if isinstance(preparation, ImagePreparation) and model.guesses_preparation(preparation):
        if model.metadata.get("author") == "Ultralytics":
            size = preparation.crop
            preparation = replace(
                preparation, origin="YOLO's preparation", size=size, mean=[0], std=[1]
            )
            description = str(preparation)
        else:
            description += ". That is a guess; if it is wrong, give the inputs in an .npz file"

    def collate(records: Sequence[tuple[str, Any]]) -> Any:
        places, given = zip(*records, strict=True)
        if isinstance(preparation, ImagePreparation):
            return places[0], model.feed(preparation(model_inputs.located(given, root)))
        return places[0], model.feed(preparation(given))

    records = Records(raw, collate, has_fingerprint=False)

    def read(rows: list[int]) -> Any:
        return records.batch(np.array(rows))

    examples = _sampled(len(records), _batch_size(model.inputs), most, read, description)
    # A picture that cannot be read must show now, and not after minutes of work.
    if isinstance(preparation, ImagePreparation):
        for i in range(examples.count):
            examples.read(i)
    return examples


def read_examples(
    data: Data, model: Interface, columns: Columns, max_length: int | None, most: int
) -> Examples:
    if isinstance(data, Mapping):
        return _of_arrays(ArrayExamples(data), model.inputs, most)
    if not isinstance(data, str | os.PathLike):
        return _of_feeds(data, most)
    if format_of(path := Path(data)) == "arrays":
        return _of_arrays(ArrayExamples(path), model.inputs, most)
    return _of_file(path, model, columns, max_length, most)


def made_up_examples(quantizer: "_core.Quantizer") -> Examples:
    """Return random inputs of likely sizes."""
    ports = {port["name"]: port for port in quantizer.inputs() if not port["has_default"]}
    sizes, limits = dynamic_sizes.Sizes(ports, {}, {}), quantizer.index_limits()

    def read(i: int) -> Example:
        rng, feeds = np.random.default_rng(i), {}
        for name, port in ports.items():
            shape, fill = sizes.shape_of(port), sizes.fill_of(port)
            feeds[name] = dynamic_sizes.generate(port, shape, fill, rng)
            if name in limits and fill is None:
                feeds[name] = rng.integers(0, limits[name], shape).astype(feeds[name].dtype)
        return "generated inputs (give real ones with --data)", feeds

    return Examples(2 * _MADE_UP_COUNT, _MADE_UP_COUNT, read)
