"""What a checkpoint of `onward train` records of its run, so that a resumed run can be checked."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from onward import _core
from onward.errors import InvalidArgument

_VERSION = 1


@dataclass(frozen=True)
class RunRecord:
    """With the seed, which is in the trainer's state, these say what each batch and step holds."""

    data: dict[str, str]
    """A fingerprint of each array."""
    held_out: int
    batch_size: int
    accumulation_steps: int

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def read(cls, checkpoint: Path) -> "RunRecord | None":
        """None if the checkpoint has none, as when a program has saved it."""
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
        """What the earlier run had instead, in the words of the command line."""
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
