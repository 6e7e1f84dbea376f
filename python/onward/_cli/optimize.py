"""Write an optimized copy of a model, as standard ONNX that any runtime can load."""

import argparse

from onward import _core, _destinations
from onward._cli import flags, sessions
from onward._cli.output import plain, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    flags.add(parser, "--output", "an .onnx file", required=True)
    flags.add(parser, "--optimization")
    parser.add_argument(
        "--external-data",
        action="store_true",
        help="put the weights in a second file, as is always done for a model over 2 GB",
    )


def main(arguments: argparse.Namespace) -> None:
    source = sessions.model_file(arguments.model)
    # The model itself may be replaced, since the new one is whole before it takes the name.
    _destinations.check([arguments.output], _destinations.external_data(source))
    before = _core.summarize(source)["operators"]
    _core.save_optimized(
        source,
        sessions.make_config(arguments.optimization),
        arguments.output,
        arguments.external_data,
    )
    after = _core.summarize(arguments.output)["operators"]
    data = _core.external_data_files(arguments.output)
    files = [str(arguments.output), *(str(arguments.output.parent / name) for name in data)]
    if arguments.json:
        print_json({"files": files, "operators_before": before, "operators_after": after})
        return
    nodes = f"{sum(after.values())} nodes, from {sum(before.values())}"
    print(plain(f"Wrote {' and '.join(files)}: {nodes}."))
