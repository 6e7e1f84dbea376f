"""Show each provider with its devices, or why it does not work here and the remedy."""

import argparse
import dataclasses

from onward._cli.output import plain, print_json
from onward._providers import get_provider_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing, since this command has no flags of its own."""


def main(arguments: argparse.Namespace) -> None:
    statuses = get_provider_status()
    if arguments.json:
        print_json([{"available": each.available} | dataclasses.asdict(each) for each in statuses])
        return
    for status in statuses:
        print(plain(f"{status.name}: {'available' if status.available else 'not available'}"))
        lines = [f"Device {number}: {device}" for number, device in enumerate(status.devices)]
        lines += [f"Library: {library}" for library in status.libraries]
        lines += [f"Warning: {warning}" for warning in status.warnings]
        if not status.available:
            lines += [f"Reason: {status.reason}", f"Remedy: {status.remedy}"]
        for line in lines:
            print(" ", plain(line))
