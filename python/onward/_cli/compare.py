"""Compare two models, two engines or two ways to run a model, and say where they differ."""

from __future__ import annotations

import argparse
import re

from onward import _core
from onward._cli import contenders, flag_values, flags, inputs, sessions
from onward._cli.output import note, plain, print_json, print_table
from onward._data.array_files import Values
from onward._providers import CPU
from onward.errors import InvalidArgument

_STATUS_IF_DIFFERENT = 3
_TOLERANCE = 1e-4
_QUANTIZED_TOLERANCE = 0.1
"""A last bit can round a number to the next step, and each later layer spreads that change."""
_ROUNDS_ACTIVATIONS = re.compile("QuantizeLinear|DynamicQuantize|QLinear")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    contenders.add_arguments(parser)
    flags.add(
        parser,
        "--tolerance",
        f"as a share of each value's largest number; default: {_TOLERANCE:g}, or "
        f"{_QUANTIZED_TOLERANCE:g} if a model quantizes its activations",
    )
    sessions.add_arguments(parser)
    add = parser.add_argument_group("how the reference runs").add_argument
    add(
        "--reference-optimization",
        choices=flags.LEVELS,
        default="none",
        help="as --optimization (default: none)",
    )
    add(
        "--reference-provider",
        type=flag_values.provider,
        default=CPU,
        metavar="NAME",
        help="as --provider (default: cpu)",
    )


def _default_tolerance(files: list[contenders.ModelFile]) -> float:
    operators = (name for file in files for name in _core.summarize(file.path)["operators"])
    return _QUANTIZED_TOLERANCE if any(map(_ROUNDS_ACTIVATIONS.search, operators)) else _TOLERANCE


def _check_outputs(reference: contenders.Contender, candidate: contenders.Contender) -> None:
    """The candidate must have all the reference's outputs. It may have others too."""
    for name in reference.output_names:
        if name not in candidate.output_names:
            raise InvalidArgument(
                f"'{candidate.file.name}' has no output '{name}', only "
                f"{candidate.output_names}; outputs are matched by name"
            )
    for name in candidate.output_names:
        if name not in reference.output_names:
            note(f"Only '{candidate.file.name}' has the output '{name}', which is not compared")


def _outputs(contender: contenders.Contender, feed: Values) -> Values:
    return dict(zip(contender.output_names, contender.run(contender.adapt(feed)), strict=True))


def _compare(
    arguments: argparse.Namespace, files: list[contenders.ModelFile], tolerance: float
) -> _core.Comparison:
    level, providers = arguments.reference_optimization, [arguments.reference_provider]
    reference_config = sessions.make_config(
        level, providers, intra_op_num_threads=arguments.threads
    )
    config = sessions.config_of(arguments)
    first, last = files[0], files[-1]
    if arguments.against:
        reference = contenders.on_onnxruntime(first, level, providers, arguments.threads)
        feed = inputs.gather(arguments, reference.inputs)
    else:
        reference, session = contenders.on_onward(first, reference_config)
        feed = inputs.gather(arguments, session.inputs())
        if first is last:
            return _core.compare(first.path, session, feed, reference_config, config, tolerance)
    candidate, _ = contenders.on_onward(last, config)
    _check_outputs(reference, candidate)
    expected, actual = _outputs(reference, feed), _outputs(candidate, feed)
    return _core.compare_outputs(first.path, expected, last.path, actual, config)


def _row(output: _core.Difference) -> list[str]:
    cosine = "" if output["cosine"] is None else f"{output['cosine']:.6f}"
    return [output["value"], f"{output['error']:.2g}", cosine, output["detail"]]


def main(arguments: argparse.Namespace) -> int:
    files = contenders.files_of(arguments)
    tolerance = _default_tolerance(files) if arguments.tolerance is None else arguments.tolerance
    result = _compare(arguments, files, tolerance)
    agree = all(output["error"] <= tolerance for output in result["outputs"])
    if arguments.json:
        print_json({**result, "tolerance": tolerance, "agree": agree})
    else:
        print_table(["Output", ">Difference", ">Cosine", "Where"], map(_row, result["outputs"]))
        print()
        if agree:
            print(f"The two agree to {tolerance:g}.")
        elif first := result["first"]:
            print(plain(f"They first differ at {first['op']} node '{first['node']}':"))
            print(plain(f"in '{first['value']}', by {first['error']:.2g}; {first['detail']}."))
        else:
            print(f"They differ by more than the tolerance, which is {tolerance:g}.")
            if arguments.other and not arguments.input:
                print("Generated inputs can make a sound copy look wrong; give real ones with -i.")
    return 0 if agree else _STATUS_IF_DIFFERENT
