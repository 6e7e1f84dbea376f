"""What a checkpoint of `onward train` records of its run, so that a resumed run can be checked."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from onward import _core
from onward.errors import InvalidArgument

_VERSION = 1


@dataclass(frozen=True)
class RunRecord:
    """The settings that decide, along with the trainer's seed, what each batch and step holds."""

    data: dict[str, str]
    """This maps the name of each array to a fingerprint of its contents."""
    held_out: int
    batch_size: int
    accumulation_steps: int

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def read(cls, checkpoint: Path) -> "RunRecord | None":
        """Read a checkpoint's record. A checkpoint that a program saved has none."""
        text = _core.read_run_record(checkpoint)
        if not text:
            return None
        try:
            fields = json.loads(text)
            if fields.pop("version") == _VERSION:
                return cls(**fields)
            problem = "is from a newer Onward; use that"
        except (ValueError, TypeError, KeyError, AttributeError):
            problem = "is damaged"
        raise InvalidArgument(f"cannot resume from '{checkpoint}': its record of the run {problem}")

    def difference_from(self, earlier: "RunRecord") -> str | None:
        """Describe how the earlier run differed, in the terms of the command line."""
        if self.data != earlier.data:
            return "other data"
        if self.held_out != earlier.held_out:
            return f"a --validation that held out {earlier.held_out} rows, not {self.held_out}"
        if self.batch_size != earlier.batch_size:
            return f"--batch-size {earlier.batch_size}, not {self.batch_size}"
        if self.accumulation_steps != earlier.accumulation_steps:
            return (
                f"--accumulation-steps {earlier.accumulation_steps}, not {self.accumulation_steps}"
            )
        return None
