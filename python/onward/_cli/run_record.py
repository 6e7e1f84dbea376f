"""What a checkpoint of `onward train` records of its run, so that it resumes as it was."""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onward import _core
from onward.errors import InvalidArgument

_VERSION = 2
_FLAGS = [
    "column",
    "label_column",
    "max_length",
    "validation",
    "loss",
    "label_smoothing",
    "temperature",
    "model_output",
    "head",
    "stack_head",
    "pooling",
    "trainable",
    "frozen",
    "lora",
    "lora_alpha",
    "lora_dropout",
    "lora_target",
    "adapter",
    "quantize",
    "epochs",
    "batch_size",
    "optimizer",
    "lr",
    "weight_decay",
    "momentum",
    "schedule",
    "warmup",
    "max_grad_norm",
    "accumulation_steps",
    "precision",
]


def flags_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _FLAGS if (value := getattr(arguments, name)) is not None}


@dataclass(frozen=True)
class RunRecord:
    """The settings that decide, along with the trainer's seed, what each batch and step holds."""

    data: dict[str, str]
    """This maps the name of each array to a fingerprint of its contents."""
    held_out: int
    batch_size: int
    accumulation_steps: int
    flags: dict[str, Any]
    """A resumed run has these, where its own command does not say."""

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def read(cls, checkpoint: Path) -> "RunRecord | None":
        """Read a checkpoint's record. A checkpoint that a program saved has none."""
        _, text = _core.read_checkpoint_header(checkpoint)
        if not text:
            return None
        try:
            fields = json.loads(text)
            if fields.pop("version") == _VERSION:
                flags = {name: x for name, x in fields.pop("flags").items() if name in _FLAGS}
                return cls(**fields, flags=flags)
            problem = "is from another version of Onward; use that"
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
