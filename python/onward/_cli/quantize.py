"""Make a model smaller and faster, and check that it still gives the same results."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from onward import _destinations, quantization
from onward._cli import common
from onward._cli.output import note, plain, print_error, print_json
from onward._options import SessionOptions
from onward._plots import check_plot

MODEL_HELP = "an ONNX file, a folder, or a name on the Hugging Face Hub"

_SECONDS_BETWEEN_LINES = 5
_TOLERANCE_NOT_MET = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="an .onnx file, or for a language model a folder",
    )
    add("--to", choices=quantization.FORMATS, default="int8", help="(default: int8)")
    add(
        "--tolerance",
        type=float,
        help="the outputs' error as a share of their spread, or a language model's KL divergence "
        "(the default depends on --to, and is printed)",
    )
    add("--plot", type=Path, metavar="FILE", help="draw each layer's error, as .png, .svg or .pdf")
    add("--threads", type=common.positive, default=0, help="(default: one for each core)")

    add = parser.add_argument_group("the data").add_argument
    add("--data", type=Path, metavar="FILE", help="as for `onward train`, with no need of labels")
    add("--column", action="append", metavar="NAME", help="what the model reads; may be repeated")
    add("--max-length", type=common.positive, metavar="TOKENS", help="of an example")
    add(
        "--max-examples",
        type=common.positive,
        metavar="COUNT",
        help="(default: 256, or for a language model about 24,000 tokens)",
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
        problem = {"error": {"type": type(refusal).__name__, "message": str(refusal)}}
        print_json(asdict(report) | (problem if refusal else {}) | {"output": str(report.output)})
    else:
        if not refusal:
            print(plain(f"Wrote {report.output} in {report.to}."))
        print(report)
    if arguments.plot:
        report.plot(arguments.plot)
    if refusal:
        print_error(refusal, as_json=False)
    return _TOLERANCE_NOT_MET if refusal else 0
