"""The commands, by job, and their parsers. A command's module is imported only once it is named."""

import argparse
import difflib
import importlib
import shutil
import textwrap
from types import ModuleType
from typing import NamedTuple

from onward._cli import flags


class Command(NamedTuple):
    summary: str
    example: str
    """These are its arguments in the example that ends its help."""


_ENCODER, _DECODER = "Xenova/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"

JOBS = {
    "Run a model": {
        "run": Command(
            "Run it once, on arrays, a sentence or a picture",
            "model.onnx -i pixel_values=cat.npy -o result.npz",
        ),
        "serve": Command("Serve models over HTTP, with OpenAI's API and KServe's", _DECODER),
        "exec": Command("Run a program that was written for onnxruntime", "script.py"),
    },
    "Text and speech": {
        "chat": Command("Talk with a language model", _DECODER),
        "generate": Command("Continue a text", f'{_DECODER} "Once upon a time"'),
        "transcribe": Command(
            "Write down the speech in a recording", "openai/whisper-tiny talk.flac -o talk.srt"
        ),
    },
    "Make a model": {
        "train": Command(
            "Fine-tune a model on a table, pictures or text", f"{_ENCODER} reviews.csv"
        ),
        "quantize": Command(
            "Write a smaller and faster copy, and check it",
            f"{_ENCODER} --data reviews.csv -o small.onnx",
        ),
        "optimize": Command("Write a simplified copy", "model.onnx -o optimized.onnx"),
        "convert": Command(
            "Write a language model's safetensors as ONNX", f"{_DECODER} -o smollm2"
        ),
    },
    "Examine a model": {
        "info": Command("Show its inputs, outputs and operators", _ENCODER),
        "bench": Command(
            "Time it, alone or beside another or onnxruntime", f"{_ENCODER} --shape 1x128"
        ),
        "profile": Command("Show where it spends its time", f"{_ENCODER} --shape 1x128"),
        "compare": Command(
            "Check that two models or engines agree", "model.onnx --against onnxruntime"
        ),
    },
    "Examine this installation": {
        "providers": Command("Show which devices work here, and why not the others", ""),
        "check": Command("Check a provider against the CPU, and time it", "cuda"),
        "manifest": Command("Show what this Onward was built from", "--verify"),
    },
}
COMMANDS = {name: command for job in JOBS.values() for name, command in job.items()}

_USAGE = "usage: onward COMMAND [ARGUMENTS...]"


def overview() -> str:
    parts = [_USAGE, "Onward runs, trains and generates text with ONNX models."]
    for job, commands in JOBS.items():
        lines = (f"  {name:<12}{command.summary}" for name, command in commands.items())
        parts.append("\n".join([f"{job}:", *lines]))
    parts.append(
        "A model is a file, a folder, or a name on the Hugging Face Hub. To start, try:\n"
        f"  onward chat {_DECODER}"
    )
    parts.append("`onward COMMAND --help` explains a command; `onward --version` has the version.")
    return "\n\n".join(parts)


def refusal(word: str) -> str:
    """Say what to do about a first argument that is no command."""
    if word.startswith("-"):
        problem = f"expected a command before '{word}'"
    elif "/" in word or word.lower().endswith(".onnx"):
        problem = f"expected a command before the model, as in `onward info {word}`"
    elif near := difflib.get_close_matches(word.lower(), COMMANDS, 1):
        problem = f"there is no command '{word}'; did you mean '{near[0]}'?"
    else:
        problem = f"there is no command '{word}'"
    return f"{_USAGE}\nonward: error: {problem}\n`onward --help` lists the commands."


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f"onward._cli.{name}")


def _usage(parser: argparse.ArgumentParser) -> str:
    """Name just what must be given. argparse would list each flag, also before an error."""
    words = ["%(prog)s"]
    for action in sorted(parser._actions, key=lambda each: bool(each.option_strings)):
        word = " ".join([*action.option_strings[:1], str(action.metavar)])
        word += "..." * (action.nargs == "+")
        if action.required or not action.option_strings:
            words.append(word if action.required else f"[{word}]")
    return " ".join([*words, "[FLAGS]"])


def parser_of(name: str) -> argparse.ArgumentParser:
    module = module_of(name)
    parser = argparse.ArgumentParser(
        f"onward {name}",
        description=textwrap.fill(module.__doc__ or "", max(shutil.get_terminal_size()[0] - 2, 20)),
        epilog=f"example:\n  onward {name} {COMMANDS[name].example}".rstrip(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # Abbreviations would stop working whenever a similar flag is added.
    )
    if name == "exec":
        parser.usage = module.USAGE
        return parser
    module.add_arguments(parser)
    flags.add(parser, "--json")
    parser.usage = _usage(parser)
    return parser
