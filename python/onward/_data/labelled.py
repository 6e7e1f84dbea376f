"""Tasks for models that classify, score or embed: from tables, and from folders of pictures."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from onward._data import columns as usual
from onward._data.columns import Columns
from onward._data.examples import Arrays, Records, Task
from onward._data.images import IMAGE_SUFFIXES, ImagePreparation, Picture, opened
from onward._data.labels import Classes, Labels, as_number
from onward._data.preparation import FeaturePreparation, Interface, Preparation, to_metadata
from onward._data.tables import Row, Table, plain_name
from onward._data.texts import TextPreparation
from onward.errors import InvalidArgument

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_ROW_NUMBERS = {"", "id", "index", "unnamed:_0"}
_MOST_SHOWN = 8

Labelled = tuple[str, Any, str]
"""This is an example's place, what the model is given, and its label."""


@dataclass(frozen=True)
class Wishes:
    """What the user has said about the data and the task."""

    columns: Columns
    loss: str | None
    head: int | None
    max_length: int | None


def _describe(classes: Classes, labels: Labels) -> str:
    counts = {classes.numbers[label]: count for label, count in labels.counts.items()}
    shown = [f"{name} ({counts.get(i, 0)})" for i, name in enumerate(classes.names[:_MOST_SHOWN])]
    more = len(classes.names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


def require_some(examples: Records, path: Path) -> Records:
    if len(examples) == 0:
        raise InvalidArgument(f"'{path}' has no examples")
    return examples


def _check_picture(example: Labelled, root: Path) -> Labelled:
    place, picture, _ = example
    try:
        with opened(picture if isinstance(picture, bytes) else root / picture, 1):
            return example
    except InvalidArgument as error:
        raise InvalidArgument(f"{place}: {error}" if place else str(error)) from None


def _readable(examples: Iterator[Labelled], root: Path) -> Iterator[Labelled]:
    """Decode each picture once, on all cores, so that a bad one is found now."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while some := list(itertools.islice(examples, 64)):
            yield from pool.map(_check_picture, some, itertools.repeat(root))


@dataclass(frozen=True)
class Reader:
    model: Interface
    classes: int
    """The model's last layer has this many outputs, or 0 if it ends in no such layer."""
    wishes: Wishes

    def _task(
        self,
        path: Path,
        examples: Iterable[Labelled],
        preparation: Preparation,
        facts: dict[str, str],
        prepare: Callable[[Sequence[Any]], Any] | None = None,
    ) -> Task:
        labels = Labels(are_typed=not path.is_dir())

        def collate(records: Sequence[tuple[Any, str]]) -> Arrays:
            given, names = zip(*records, strict=True)
            numbers = [classes.numbers[x] if classes.names else float(x) for x in names]
            return self.model.feed((prepare or preparation)(given)) | {"labels": np.array(numbers)}

        records = Records(((x, labels.add(label, place)) for place, x, label in examples), collate)
        require_some(records, path)
        loss, head = self.wishes.loss, self.wishes.head
        classes = labels.classes(
            self.model.labels(),
            0 if head else self.classes,
            is_own=bool(self.model.own_labels()),
            as_numbers=loss in ("mse", "l1", "bce_with_logits"),
        )
        outputs = len(classes.names) or 1
        if head not in (None, outputs):
            raise InvalidArgument(f"the labels need a head of {outputs} outputs; leave --head out")
        return Task(
            f"{'classifying' if classes.names else 'scoring'} {facts.pop('what')}",
            records,
            loss or ("cross_entropy" if classes.names else "mse"),
            outputs if classes.is_new else None,
            facts=facts
            | ({"Classes": _describe(classes, labels)} if classes.names else {})
            | {"Inputs": str(preparation)},
            metadata=to_metadata(preparation, classes.names),
        )

    def _pictures(self, path: Path, examples: Iterator[Labelled], facts: dict[str, str]) -> Task:
        preparation, root = self.model.preparation(), path if path.is_dir() else path.parent
        if not isinstance(preparation, ImagePreparation):
            raise InvalidArgument(f"'{path}' holds pictures, but the model takes no single image")

        def prepare(pictures: Sequence[Picture]) -> Any:
            return preparation([x if isinstance(x, bytes) else root / x for x in pictures])

        return self._task(
            path, _readable(examples, root), preparation, facts | {"what": "pictures"}, prepare
        )

    def of_folder(self, path: Path) -> Task:
        """Each subfolder is a class. Hidden files, and files that are no pictures, are left out."""

        def is_shown(each: Path) -> bool:
            return not any(x.startswith((".", "__MACOSX")) for x in each.relative_to(path).parts)

        def is_picture(each: Path) -> bool:
            return each.suffix.lower() in IMAGE_SUFFIXES and is_shown(each) and not each.is_dir()

        folders = sorted(x for x in path.iterdir() if x.is_dir() and is_shown(x))
        if folders and {x.name.casefold() for x in folders} <= _SPLITS:
            raise InvalidArgument(
                f"'{path}' is split into {', '.join(x.name for x in folders)}, which are no "
                "classes; name the one of those that is for training"
            )
        for loose in filter(is_picture, sorted(path.iterdir())):
            raise InvalidArgument(f"'{loose}' is in no class; move it to a subfolder, or remove it")
        if len(folders) < 2:
            raise InvalidArgument(
                f"expected '{path}' to have a subfolder of pictures for each class"
            )

        def examples() -> Iterator[Labelled]:
            for folder in folders:
                files = sorted(filter(is_picture, folder.rglob("*")))
                if not files:
                    raise InvalidArgument(f"'{folder}' has no pictures; add some, or remove it")
                yield from (("", x.relative_to(path).as_posix(), folder.name) for x in files)

        return self._pictures(path, examples(), {})

    def of_table(self, table: Table) -> Task:
        readers = {
            TextPreparation.kind: self._of_texts,
            ImagePreparation.kind: self._of_listed_pictures,
            FeaturePreparation.kind: self._of_features,
        }
        if self.model.kind not in readers:
            names = ", ".join(f"'{port['name']}'" for port in self.model.inputs)
            raise InvalidArgument(
                f"the model takes {names}, which no table can give; save those in an .npz file"
            )
        return readers[self.model.kind](table)

    def _label_column(self, table: Table) -> str:
        return str(self.wishes.columns.find_label(table, is_needed=True))

    def _of_listed_pictures(self, table: Table) -> Task:
        column, *others = self.wishes.columns.find_inputs(table, usual.IMAGES, "the pictures")
        if others:
            raise InvalidArgument("the model takes one picture; give one --column")
        label = self._label_column(table)

        def picture(row: Row) -> str | bytes:
            # The Hub's data sets have a picture's contents or its path, in one cell.
            value = row.value(column)
            value = value.get("bytes") or value.get("path") if isinstance(value, dict) else value
            return value if isinstance(value, bytes) else str(value).replace("\\", "/")

        examples = ((row.place, picture(row), row.text(label)) for row in table.rows())
        return self._pictures(
            table.path, examples, {"Columns": f"'{column}', and '{label}' as the label"}
        )

    def _of_features(self, table: Table) -> Task:
        label, stored = self._label_column(table), self.model.preparation()
        wishes = self.wishes.columns
        if isinstance(stored, FeaturePreparation) and not wishes.inputs:
            wishes = replace(wishes, inputs=stored.columns)
        rest = tuple(
            x for x in map(plain_name, table.columns) if x not in {plain_name(label), *_ROW_NUMBERS}
        )
        names = wishes.find_inputs(table, [rest], "the features")
        width = (self.model.inputs[0]["shape"] or [])[1]
        if isinstance(width, int) and width != len(names):
            raise InvalidArgument(
                f"the model takes {width} numbers, and '{table.path}' has the columns {names} "
                "beside its label; name each of the model's with --column"
            )

        def number(row: Row, name: str) -> float:
            if (value := as_number(text := row.text(name))) is None:
                raise row.refuse(
                    f"has '{text:.40}' in '{name}', where a number such as 1234.5 belongs"
                )
            return value

        examples = (
            (row.place, [number(row, x) for x in names], row.text(label)) for row in table.rows()
        )
        listed = ", ".join(f"'{name}'" for name in names[:_MOST_SHOWN])
        listed += f" and {len(names) - _MOST_SHOWN} more" * (len(names) > _MOST_SHOWN)
        facts = {"what": "rows of numbers", "Columns": f"{listed}, and '{label}' as the label"}
        return self._task(table.path, examples, FeaturePreparation(names), facts)

    def _of_texts(self, table: Table) -> Task:
        columns = self.wishes.columns
        names = columns.find_inputs(table, [*usual.TEXTS, *usual.PAIRS], "the texts")
        preparation = self.model.preparation()
        if len(names) > 2 or not isinstance(preparation, TextPreparation):
            raise InvalidArgument("the model takes one text or a pair; give one --column or two")
        if (length := self.wishes.max_length) and not preparation.fills_length:
            preparation = replace(preparation, max_length=min(length, preparation.max_length))
        listed = " with ".join(f"'{name}'" for name in names)
        is_contrastive = self.wishes.loss == "contrastive"
        if is_contrastive and len(names) != 2:
            raise InvalidArgument("a contrastive loss needs pairs of texts; give two --column")
        label = None if is_contrastive else columns.find_label(table, is_needed=len(names) == 1)
        if label is None:
            return self._of_pairs(table, names, preparation, {"Columns": listed})

        def texts(row: Row) -> str | tuple[str, ...]:
            return row.text(names[0]) if len(names) == 1 else tuple(map(row.text, names))

        return self._task(
            table.path,
            ((row.place, texts(row), row.text(label)) for row in table.rows()),
            replace(preparation, takes_pairs=len(names) == 2),
            {
                "what": "texts" if len(names) == 1 else "pairs of texts",
                "Columns": f"{listed}, and '{label}' as the label",
            },
        )

    def _of_pairs(
        self, table: Table, names: list[str], preparation: TextPreparation, facts: dict[str, str]
    ) -> Task:
        """A column that could say which pairs belong together must not be overlooked."""
        unused = {plain_name(x) for x in table.columns} - {*map(plain_name, names), *_ROW_NUMBERS}
        if unused and self.wishes.loss is None:
            raise InvalidArgument(
                f"'{table.path}' has pairs of texts, and also the columns {sorted(unused)}; "
                "name one with --label-column, or add --loss contrastive if all pairs match"
            )

        def collate(pairs: Sequence[Sequence[str]]) -> Arrays:
            return self.model.feed(preparation([text for pair in pairs for text in pair]))

        return Task(
            "embedding each pair of texts close together",
            require_some(
                Records((list(map(row.text, names)) for row in table.rows()), collate), table.path
            ),
            self.wishes.loss or "contrastive",
            batch_size=32,
            facts=facts | {"Inputs": str(preparation)},
            metadata=to_metadata(preparation, ()),
        )
