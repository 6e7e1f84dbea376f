"""Make a model smaller and faster, and check that it still gives the same results."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from onward import _destinations, quantization
from onward._cli import flag_values, flags
from onward._cli.output import error_as_json, note, plain, print_error, print_json
from onward._options import SessionOptions
from onward._plots import check_plot

_SECONDS_BETWEEN_LINES = 5
_TOLERANCE_NOT_MET = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    flags.add(parser, "--output", "an .onnx file, or for a language model a folder", required=True)
    parser.add_argument(
        "--to", choices=quantization.FORMATS, default="int8", help="the type (default: int8)"
    )
    flags.add(
        parser,
        "--tolerance",
        "as a share of the outputs' spread, or a language model's KL divergence; the default "
        "depends on --to, and is printed",
    )
    flags.add(parser, "--plot", "of each layer's error")
    flags.add(parser, "--threads")

    group = parser.add_argument_group("the data, which calibrates and checks the result")
    group.add_argument(
        "--data",
        type=Path,
        metavar="DATA",
        help="what `onward train` takes, with no need of labels (default: generated inputs)",
    )
    flags.add(group, "--column")
    flags.add(group, "--max-length")
    group.add_argument(
        "--max-examples",
        type=flag_values.positive,
        metavar="N",
        help="use at most this many (default: 256, or for a language model about 24,000 tokens)",
    )


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """Show a bar on a terminal. A log gets a line every few seconds instead."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(action: str, share: float) -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                note(f"{action}: {share:.0%}")

        yield log
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=1)

    def show(action: str, share: float) -> None:
        if action != bar.tasks[0].description:
            bar.reset(task, description=action)
        bar.update(task, completed=share)
        # Downloading and loading have bars of their own.
        (bar.stop if action == "Timing" else bar.start)()

    try:
        yield show
    finally:
        bar.stop()


def main(arguments: argparse.Namespace) -> int:
    if arguments.plot:
        check_plot(arguments.plot)
        others = [arguments.output, Path(arguments.model), arguments.data]
        _destinations.check([arguments.plot], list(filter(None, others)))
    refusal = None
    try:
        with _progress() as progress:
            report = quantization.quantize(
                arguments.model,
                arguments.output,
                arguments.data,
                to=arguments.to,
                tolerance=arguments.tolerance,
                columns=arguments.column or (),
                max_length=arguments.max_length,
                max_examples=arguments.max_examples,
                measure_layers=arguments.plot is not None,
                options=SessionOptions(intra_op_num_threads=arguments.threads),
                progress=progress,
            )
    except quantization.ToleranceNotMet as error:
        report, refusal = error.report, error
    if arguments.json:
        problem = error_as_json(refusal) if refusal else {}
        print_json(asdict(report) | problem | {"output": str(report.output)})
    else:
        if not refusal:
            print(plain(f"Wrote {report.output} in {report.to}."))
        print(report)
    if arguments.plot:
        report.plot(arguments.plot)
    if refusal:
        print_error(refusal, as_json=False)
    return _TOLERANCE_NOT_MET if refusal else 0
