"""From a model's name and some data to a quantized model."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from onward import _core, _destinations, _extras, genai
from onward._config import session_config
from onward._data.columns import Columns
from onward._data.examples import spooling
from onward._data.packages import require_for_data
from onward._data.preparation import Interface
from onward._files import is_pipe
from onward._hub import resolve_model
from onward._model_folder import ModelFolder
from onward._options import SessionOptions
from onward.errors import InvalidArgument
from onward.genai._config import PathLike
from onward.genai._convert import decoder_path, model_folder, write_configs
from onward.quantization import _examples, _language, _speed
from onward.quantization._examples import Data, Examples
from onward.quantization._report import Agreement, Layer, Report, ToleranceNotMet

FORMATS = ("int8", "int4", "fp16", "bf16")
TOLERANCES = {"int8": 0.1, "int4": 0.2, "fp16": 0.01, "bf16": 0.05}
KL_TOLERANCES = {"int8": 0.02, "int4": 0.2, "fp16": 0.002, "bf16": 0.01}

_SLOWER = 1.15
"""A result that takes this many times as long is slower, and not just timed on a noisy machine."""
_LEAST_MILLISECONDS = 1.0
"""The times of quicker runs are mostly overhead."""


def _bytes_of(files: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in set(map(Path.resolve, files)) if path.exists())


def _model_bytes(path: Path) -> int:
    return _bytes_of([path, *_destinations.external_data(path)])


def _rounded_up(number: float) -> float:
    """Round up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{math.floor(number / unit + 1) * unit:.2g}")


@dataclass(frozen=True)
class _Job:
    output: Path
    to: str
    data: Data | None
    tolerance: float | None
    columns: Columns
    max_length: int | None
    max_examples: int | None
    measures_layers: bool
    options: SessionOptions
    progress: Callable[[str, float], None]

    def of_file(self, home: ModelFolder) -> Report:
        source, read = home.model_file(""), [Path(x) for x in [self.data] if _is_path(x)]
        _destinations.check([self.output], [source, *_destinations.external_data(source), *read])
        quantizer = _core.Quantizer(source, session_config(self.options))
        if self.data is None:
            examples = _examples.made_up_examples(quantizer)
        else:
            most = self.max_examples or _examples.USUAL_COUNT
            model = Interface.of(home)
            examples = _examples.read_examples(
                self.data, model, self.columns, self.max_length, most
            )
        for is_weights_only in (False, True):
            report = self._run(quantizer, examples, self.output, is_weights_only=is_weights_only)
            self.progress("Timing", 0)
            before, after = _speed.time_runs(source, self.output, examples.read(0)[1], self.options)
            if self.to != "int8" or after < max(before * _SLOWER, _LEAST_MILLISECONDS):
                break
        sizes = _model_bytes(source), _model_bytes(self.output)
        return replace(report, size_bytes=sizes, milliseconds=(before, after))

    def of_language_model(self, home: ModelFolder) -> Report:
        if self.data is not None:
            _extras.require("train", "tokenizers")
        original = genai.Config._original(home.file or home.folder)
        config = original._parsed
        if _core.is_same_file(config.folder, self.output):
            raise InvalidArgument(f"'{self.output}' is the original's own folder; name another")
        with model_folder(self.output) as draft:
            write_configs(config, draft)
            target = decoder_path(draft)
            report = self._run_language_model(config, target)
            # The two are loaded one after the other, so that they are never both in memory.
            self.progress("Timing", 0)
            before = _speed.time_token(original, self.options)
            after = _speed.time_token(genai.Config(draft), self.options)
            size = (
                _bytes_of(config.folder / x for x in _core.weight_file_names(config.folder))
                if config.has_safetensors
                else _model_bytes(config.folder / config.decoder_file)
            )
            return replace(
                report, size_bytes=(size, _model_bytes(target)), milliseconds=(before, after)
            )

    def _run_language_model(self, config: "_core.GenerationConfig", target: Path) -> Report:
        quantizer = _core.Quantizer(config, session_config(self.options))
        if self.data is None:
            examples = _language.made_up_sequences(quantizer, config)
        else:
            examples = _language.read_sequences(
                self.data, quantizer, config, self.columns, self.max_length, self.max_examples
            )
        return self._run(quantizer, examples, target, is_language_model=True)

    def _run(
        self,
        quantizer: "_core.Quantizer",
        examples: Examples,
        target: Path,
        *,
        is_language_model: bool = False,
        is_weights_only: bool = False,
    ) -> Report:
        tolerance = self.tolerance or (KL_TOLERANCES if is_language_model else TOLERANCES)[self.to]
        with spooling():
            scratch = tempfile.TemporaryDirectory(prefix="onward-")
        with scratch:
            settings = {
                "format": FORMATS.index(self.to),
                "tolerance": tolerance,
                "is_weights_only": is_weights_only,
                "measures_layers": self.measures_layers,
                "held_out": examples.held_out,
                "example_count": examples.count,
                "is_made_up": self.data is None,
                "scratch": scratch.name,
            }
            agreement, layers = quantizer.run(target, settings, examples.read, self.progress)
        report = Report(
            self.output,
            self.to,
            is_language_model,
            tolerance,
            Agreement(*agreement) if agreement else None,
            examples.count - examples.held_out,
            examples.held_out,
            self.data is not None,
            examples.preparation,
            [Layer(*each) for each in layers],
        )
        if report.agreement and report.agreement.error > tolerance:
            raise self._refusal(report, report.agreement.error)
        return report

    def _refusal(self, report: Report, error: float) -> ToleranceNotMet:
        remedy = "choose a wider type with --to" if self.data else "give real examples with --data"
        refusal = ToleranceNotMet(
            f"the tolerance of {report.tolerance:g} cannot be met: with up to half of the weights "
            f"spared, the {report.measure} is still {error:.3g}, so nothing was written; "
            f"{remedy}, or accept that with --tolerance {_rounded_up(error):g}"
        )
        refusal.report = report
        return refusal


def _is_path(data: object) -> TypeGuard[PathLike]:
    return isinstance(data, str | os.PathLike)


def _check_numbers(tolerance: object, max_length: object, max_examples: object) -> None:
    if tolerance is not None and not (
        isinstance(tolerance, int | float) and 0 < tolerance < math.inf
    ):
        raise InvalidArgument(f"expected the tolerance to be a number above 0, got {tolerance!r}")
    for name, count in (("max_length", max_length), ("max_examples", max_examples)):
        if count is not None and not (isinstance(count, int) and count >= 2):
            raise InvalidArgument(f"expected {name} to be a whole number from 2 on, got {count!r}")


def quantize(
    model: PathLike,
    output: PathLike,
    data: Data | None = None,
    *,
    to: str = "int8",
    tolerance: float | None = None,
    columns: Sequence[str] = (),
    max_length: int | None = None,
    max_examples: int | None = None,
    measure_layers: bool = False,
    options: SessionOptions | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Report:
    """Write a quantized copy of a model, once that is seen to agree with the original.

    Args:
        model: An ONNX file, a folder, or a name on the Hugging Face Hub.
        output: The file to write, or for a language model the folder.
        data: A path such as `onward train` takes, a dict of arrays with a row for each example, or
            some dicts that each hold the inputs of one run. It needs no labels.
        to: "int8", "int4", "fp16" or "bf16".
        tolerance: The largest `Agreement.error` to accept. The default depends on `to`.
        columns: The columns of a table that the model reads, if they have no usual names.
        max_length: The most tokens of one example.
        max_examples: The most examples to use. The default is 256, or for a language model as many
            as have about 24,000 tokens.
        measure_layers: Measure each layer's error, even if none needs to be spared.
        options: Threads, and your own operators.
        progress: This is told what is being done, and which share of that is complete.

    Raises:
        ToleranceNotMet: Nothing has been written.
    """
    if to not in FORMATS:
        raise InvalidArgument(f"expected 'to' to be one of {', '.join(FORMATS)}, got {to!r}")
    if not (_is_path(model) and _is_path(output)):
        raise InvalidArgument("expected the model and the output to be paths; save the model first")
    if not (data is None or _is_path(data) or isinstance(data, Iterable)):
        raise InvalidArgument(f"expected the data to be a path or some dicts, got {data!r:.40}")
    _check_numbers(tolerance, max_length, max_examples)
    job = _Job(
        Path(output),
        to,
        data,
        tolerance,
        Columns([columns] if isinstance(columns, str) else columns),
        max_length,
        max_examples,
        measure_layers,
        options or SessionOptions(),
        progress or (lambda action, share: None),
    )
    if _is_path(data):
        require_for_data(os.fspath(model), Path(data))
    given = os.fspath(resolve_model(os.fspath(model)) if is_pipe(model) else model)
    home = ModelFolder.find(given, prefers_original=True)
    is_one_file = home.file is not None and job.output.suffix.lower() == ".onnx"
    if home.generates() and not is_one_file:
        return job.of_language_model(home)
    return job.of_file(home)
