"""Show a model's inputs, outputs and operators, and with --provider where each would run."""

import argparse
import dataclasses
from collections import Counter
from pathlib import Path

from onward import _core
from onward._cli import flags, sessions
from onward._cli.output import plain, print_json, print_table, shape_text
from onward._session import InferenceSession


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    flags.add_providers(parser)


def _placements(path: Path, arguments: argparse.Namespace) -> list[dict[str, str]]:
    session = InferenceSession(
        path, providers=arguments.provider, strict_providers=arguments.strict_providers
    )
    return [dataclasses.asdict(each) for each in session.get_node_placements()]


def main(arguments: argparse.Namespace) -> None:
    path = sessions.model_file(arguments.model)
    about = _core.summarize(path)
    is_placed = arguments.provider and not about["unsupported"]
    placements = _placements(path, arguments) if is_placed else []
    if arguments.json:
        print_json({**about, "placements": placements} if is_placed else about)
        return
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in about["opsets"].items())
    operators = sorted(about["operators"].items(), key=lambda item: -item[1])
    facts = {
        "Producer": f"{about['producer_name']} {about['producer_version']}".strip() or "unknown",
        "Format": f"IR version {about['ir_version']}; opsets {opsets}",
        "Weights": f"{about['parameter_count']:,} in {about['parameter_bytes'] / 1e6:.1f} MB",
        **{key: text[:200] + "..." * (len(text) > 200) for key, text in about["metadata"].items()},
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
    if placements:
        print()
        counts = Counter((each["provider"], each["op"], each["reason"]) for each in placements)
        print_table(
            ["Provider", "Operator", ">Nodes", "Why"],
            ([provider, op, n, why] for (provider, op, why), n in sorted(counts.items())),
        )
    if about["unsupported"]:
        print("\nOnward cannot run this model, because it lacks:")
        for line in about["unsupported"]:
            print(" ", plain(line))
