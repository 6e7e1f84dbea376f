"""Show a model's inputs, outputs and operators, and any that Onward lacks."""

import argparse

from onward import _core
from onward._cli.output import plain, print_json, print_table, shape_text
from onward._hub import resolve_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def main(arguments: argparse.Namespace) -> None:
    about = _core.summarize(resolve_model(arguments.model))
    if arguments.json:
        print_json(about)
        return
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in about["opsets"].items())
    operators = sorted(about["operators"].items(), key=lambda item: -item[1])
    facts = {
        "Producer": f"{about['producer_name']} {about['producer_version']}".strip() or "unknown",
        "Format": f"IR version {about['ir_version']}; opsets {opsets}",
        "Weights": f"{about['parameter_count']:,} in {about['parameter_bytes'] / 1e6:.1f} MB",
        **{key: value[:200] for key, value in about["metadata"].items()},
    }
    for title, fact in facts.items():
        print(plain(f"{title}: {fact}"))
    for title, ports in (("Input", about["inputs"]), ("Output", about["outputs"])):
        print()
        print_table(
            [title, "Type", "Shape"],
            (
                [p["name"] + " (optional)" * p["has_default"], p["type"], shape_text(p["shape"])]
                for p in ports
            ),
        )
    print()
    print_table(["Operator", ">Nodes"], operators)
    if about["unsupported"]:
        print("\nOnward cannot run this model, because it lacks:")
        for line in about["unsupported"]:
            print(" ", plain(line))
