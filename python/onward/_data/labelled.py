"""Tasks for models that classify, score or embed: from tables, and from folders of pictures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from onward._data import model_inputs
from onward._data.columns import Columns
from onward._data.examples import Arrays, Records, Task
from onward._data.images import ImagePreparation, Picture
from onward._data.labels import Classes, Labels
from onward._data.model_inputs import ROW_NUMBERS, Labelled, is_picture, is_shown
from onward._data.preparation import FeaturePreparation, Interface, Preparation, to_metadata
from onward._data.tables import Table, plain_name
from onward._data.texts import TextPreparation
from onward.errors import InvalidArgument

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_MOST_SHOWN = 8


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
        preparation = model_inputs.image_preparation(self.model, path)
        root = path if path.is_dir() else path.parent

        def prepare(pictures: Sequence[Picture]) -> Any:
            return preparation(model_inputs.located(pictures, root))

        readable = model_inputs.readable_pictures(examples, root)
        return self._task(path, readable, preparation, facts | {"what": "pictures"}, prepare)

    def of_folder(self, path: Path) -> Task:
        """Each subfolder is a class. Hidden files, and files that are no pictures, are left out."""
        folders = sorted(x for x in path.iterdir() if x.is_dir() and is_shown(x, path))
        if folders and {x.name.casefold() for x in folders} <= _SPLITS:
            raise InvalidArgument(
                f"'{path}' is split into {', '.join(x.name for x in folders)}, which are no "
                "classes; name the one of those that is for training"
            )
        for loose in (x for x in sorted(path.iterdir()) if is_picture(x, path)):
            raise InvalidArgument(f"'{loose}' is in no class; move it to a subfolder, or remove it")
        if len(folders) < 2:
            raise InvalidArgument(
                f"expected '{path}' to have a subfolder of pictures for each class"
            )

        def examples() -> Iterator[Labelled]:
            for folder in folders:
                files = sorted(x for x in folder.rglob("*") if is_picture(x, path))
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
        model_inputs.require_table_kind(self.model)
        return readers[self.model.kind](table)

    def _label_column(self, table: Table) -> str:
        return str(self.wishes.columns.find_label(table, is_needed=True))

    def _of_listed_pictures(self, table: Table) -> Task:
        inputs = model_inputs.listed_pictures(self.model, table, self.wishes.columns)
        label = self._label_column(table)
        examples = ((row.place, inputs.read(row), row.text(label)) for row in table.rows())
        return self._pictures(
            table.path, examples, {"Columns": f"'{inputs.names[0]}', and '{label}' as the label"}
        )

    def _of_features(self, table: Table) -> Task:
        label = self._label_column(table)
        inputs = model_inputs.features(self.model, table, self.wishes.columns, label)
        names = inputs.names
        examples = ((row.place, inputs.read(row), row.text(label)) for row in table.rows())
        listed = ", ".join(f"'{name}'" for name in names[:_MOST_SHOWN])
        listed += f" and {len(names) - _MOST_SHOWN} more" * (len(names) > _MOST_SHOWN)
        facts = {"what": "rows of numbers", "Columns": f"{listed}, and '{label}' as the label"}
        return self._task(table.path, examples, inputs.preparation, facts)

    def _of_texts(self, table: Table) -> Task:
        columns = self.wishes.columns
        inputs = model_inputs.texts(self.model, table, columns, self.wishes.max_length)
        names, preparation = inputs.names, inputs.preparation
        listed = " with ".join(f"'{name}'" for name in names)
        is_contrastive = self.wishes.loss == "contrastive"
        if is_contrastive and len(names) != 2:
            raise InvalidArgument("a contrastive loss needs pairs of texts; give two --column")
        label = None if is_contrastive else columns.find_label(table, is_needed=len(names) == 1)
        if label is None:
            return self._of_pairs(table, names, preparation, {"Columns": listed})

        return self._task(
            table.path,
            ((row.place, inputs.read(row), row.text(label)) for row in table.rows()),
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
        unused = {plain_name(x) for x in table.columns} - {*map(plain_name, names), *ROW_NUMBERS}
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
