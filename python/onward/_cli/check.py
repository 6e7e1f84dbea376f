"""Check a provider against the CPU, and time it. It needs no model and no network."""

import argparse
from collections.abc import Iterator
from typing import Any

from onward import _core
from onward._cli import flag_values
from onward._cli.output import plain, print_json
from onward._config import session_config
from onward._options import SessionOptions
from onward._providers import CUDA, OPENCL, status_of
from onward.errors import InvalidArgument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("provider", type=flag_values.provider, metavar="PROVIDER", help="a provider such as cuda")
    add("--device", type=int, metavar="N", help="its number in `onward providers` (default: 0)")
    add("--quick", action="store_true", help="use tiny models, and time nothing")


def _lines(result: dict[str, Any]) -> Iterator[str]:
    name = f"{result['name']}, {result['dtype']}"
    if result["failure"]:
        yield from f"FAIL {name}: {result['failure']}".splitlines()
    else:
        yield f"ok   {name:<48} error {result['error']:.1e}"
    if (ms := result["ms"]) is not None:
        yield f"       {ms:.2f} ms, {result['cpu_ms'] / ms:.2f}x the CPU's speed"
    for piece in result["work"]:
        line = f"    {piece['nodes']:4} {piece['op']} by {', '.join(piece['by'])}"
        yield f"{line}: {piece['refusal']}" if piece["refusal"] else line


def main(arguments: argparse.Namespace) -> int:
    options = SessionOptions(strict_providers=True)
    settings = {} if arguments.device is None else {"device_id": arguments.device}
    config = session_config(options, [(arguments.provider, settings)])
    devices, number = status_of(arguments.provider).devices, arguments.device or 0
    if not 0 <= number < len(devices):
        raise InvalidArgument(f"expected a --device from 0 to {len(devices) - 1}, got {number}")
    device = devices[number]
    results: list[dict[str, Any]] = []

    def report(result: dict[str, Any]) -> None:
        results.append(result)
        if not arguments.json:
            print(*map(plain, _lines(result)), sep="\n", flush=True)

    if not arguments.json:
        print(plain(f"{arguments.provider} on {device}"))
    # A plug-in need not claim every operator.
    _core.check_providers(config, not arguments.quick, arguments.provider in (CUDA, OPENCL), report)
    failed = sum(bool(result["failure"]) for result in results)
    if arguments.json:
        print_json({"provider": arguments.provider, "device": device, "results": results})
    else:
        print(f"{len(results) - failed} passed, {failed} failed")
    return 1 if failed else 0
