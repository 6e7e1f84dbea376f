"""Run a model two ways, and name the first node at which they differ."""

import argparse

from onward import _core
from onward._cli import common, inputs
from onward._cli.output import plain, print_json, print_table
from onward._hub import resolve_model
from onward._providers import CPU

_STATUS_IF_DIFFERENT = 3


def _tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"expected a number of 0 or more, got '{text}'")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_arguments(parser)
    parser.add_argument(
        "--reference-optimization", choices=common.LEVELS, default="none", help="(default: none)"
    )
    parser.add_argument(
        "--reference-provider", type=common.provider, default=CPU, help="(default: the CPU's)"
    )
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        default=1e-4,
        help="as a share of each value's largest number (default: 1e-4)",
    )


def main(arguments: argparse.Namespace) -> int:
    path = resolve_model(arguments.model)
    reference = common.make_config(
        arguments.reference_optimization,
        [arguments.reference_provider],
        intra_op_num_threads=arguments.threads,
    )
    candidate = common.config_of(arguments)
    session = _core.Session(path, reference)
    feed = inputs.gather(arguments, session.inputs())
    result = _core.compare(path, session, feed, reference, candidate, arguments.tolerance)
    first = result["first"]
    if arguments.json:
        print_json(result)
    else:
        print_table(
            ["Output", ">Difference", "Where"],
            ([d["value"], f"{d['error']:.2g}", d["detail"]] for d in result["outputs"]),
        )
        print()
        if first is None:
            print(f"The two agree to {arguments.tolerance:g}.")
        else:
            print(plain(f"They first differ at {first['op']} node '{first['node']}':"))
            print(plain(f"in '{first['value']}', by {first['error']:.2g}; {first['detail']}."))
    return 0 if first is None else _STATUS_IF_DIFFERENT
