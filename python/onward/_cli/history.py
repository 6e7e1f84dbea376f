"""The losses of a training run: as a JSON Lines log, and as a picture."""

import json
import math
from pathlib import Path
from typing import Any

from onward._files import atomic_write
from onward._plots import save_figure
from onward.errors import Fail, InvalidArgument

Record = dict[str, Any]


def finite(record: Record) -> Record:
    """Replace each number that is not finite with None, since JSON cannot hold it."""
    return {
        k: None if isinstance(x, float) and not math.isfinite(x) else x for k, x in record.items()
    }


def _line(record: Record) -> bytes:
    return json.dumps(finite(record)).encode() + b"\n"


def _read_records(path: Path, batches: int) -> list[Record]:
    """Read the log's records up to a checkpoint.

    A run that was killed may have written later records, the last of them only in part.
    """
    records = []
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
        try:
            record = json.loads(line)
            if record["batch"] <= batches:
                records.append(record)
        except (ValueError, TypeError, KeyError, RecursionError):
            if line.endswith(b"\n") and line.strip():
                raise InvalidArgument(
                    f"line {number} of '{path}' is no record of a run; give another --log"
                ) from None
    return records


class History:
    def __init__(self, log: Path | None, resumed_at: int) -> None:
        self._log = log
        self.records: list[Record] = []
        if log is None:
            return
        if resumed_at and log.is_file():
            self.records = _read_records(log, resumed_at)
        with atomic_write(log) as file:
            file.writelines(map(_line, self.records))
        self._append(log, b"")  # The log keeps its permissions, which may forbid appending.

    def add(self, record: Record) -> None:
        self.records.append(record)
        if self._log is not None:
            self._append(self._log, _line(record))

    @staticmethod
    def _append(log: Path, line: bytes) -> None:
        try:
            with log.open("ab") as file:
                file.write(line)
        except OSError as error:
            raise Fail(f"cannot write '{log}': {error.strerror}") from error

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure((7, 4), layout="constrained")
        axes = figure.subplots()
        for key, label, style in (
            ("loss", "Training", "-"),
            ("validation_loss", "Validation", "o-"),
        ):
            points = [(r["batch"], r[key]) for r in self.records if r.get(key) is not None]
            if points:
                axes.plot(*zip(*points, strict=True), style, label=label, linewidth=1)
                axes.legend()
        axes.set(xlabel="Batch", ylabel="Loss")
        axes.grid(color="0.9")
        save_figure(figure, path)
