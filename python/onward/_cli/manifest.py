"""Show what this Onward was built from, or check its binaries against that."""

import argparse
from pathlib import Path
from typing import Any

from onward import _manifest
from onward._cli.output import plain, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "place",
        nargs="?",
        type=Path,
        metavar="PREFIX",
        help="the prefix of a CMake install (default: this package)",
    )
    parser.add_argument("--verify", action="store_true", help="check each binary's SHA-256")


def _show(manifest: dict[str, Any]) -> None:
    facts = {
        "Version": manifest["version"],
        "Commit": manifest["commit"],
        "Compiler": manifest["compiler"],
        "System": manifest["system"],
        "Options": ", ".join(f"{name}={value}" for name, value in manifest["options"].items()),
        "Instruction sets": ", ".join(map(str, manifest["instruction_sets"])),
        "Providers": ", ".join(map(str, manifest["providers"])),
    }
    for title, fact in facts.items():
        print(plain(f"{title}: {fact}"))
    print()
    print_table(["Binary", "SHA-256"], ([b["path"], b["sha256"]] for b in manifest["binaries"]))
    print()
    print_table(
        ["Dependency", "Version", "Licence", "Use"],
        ([d["name"], d["version"], d["licence"], d["use"]] for d in manifest["dependencies"]),
    )


def main(arguments: argparse.Namespace) -> int:
    path = _manifest.locate(arguments.place)
    manifest = _manifest.read(path)
    if not arguments.verify:
        (print_json if arguments.json else _show)(manifest)
        return 0
    problems = _manifest.verify(path, manifest)
    is_intact = not any(problems.values())
    if arguments.json:
        print_json({"intact": is_intact, "problems": {k: v for k, v in problems.items() if v}})
    else:
        for name, problem in problems.items():
            print(plain(f"{name} {problem or 'is intact'}"))
        if not is_intact:
            print("These are not the files that were built; install Onward again.")
    return 0 if is_intact else 1
