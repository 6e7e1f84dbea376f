"""Write down the speech in a recording."""

import argparse
import time
from pathlib import Path

from onward import _destinations, _extras
from onward._cli import flags, language_models, text
from onward._cli.output import note
from onward._files import atomic_write
from onward.errors import InvalidArgument, NoSuchFile
from onward.genai._transcript import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    flags.add(parser, "model", "a Whisper, such as openai/whisper-base")
    add("audio", type=Path, metavar="RECORDING", help="a file in WAV, FLAC, MP3 or Ogg")
    flags.add(parser, "--output", "a file; default: standard output")
    add(
        "--format",
        choices=FORMATS,
        help="the form of the result (default: what -o ends in, or text)",
    )
    add(
        "--language",
        metavar="CODE",
        help="the language that is spoken, such as en (default: detect it)",
    )
    add("--translate", action="store_true", help="write English, whatever is spoken")
    add("--prompt", default="", metavar="TEXT", help="a sample of the names and style to expect")
    flags.add(parser, "--num-beams", "default: 1")
    language_models.add_arguments(parser, has_cache=False)


def _format(arguments: argparse.Namespace) -> str:
    if arguments.json and arguments.format not in (None, "json"):
        raise InvalidArgument(f"expected --json or --format {arguments.format}, but not both")
    suffix = arguments.output.suffix[1:].lower() if arguments.output else ""
    usual = suffix if suffix in FORMATS else "text"
    return "json" if arguments.json else arguments.format or usual


def main(arguments: argparse.Namespace) -> None:
    form = _format(arguments)
    if not arguments.audio.exists():
        raise NoSuchFile(f"there is no file '{arguments.audio}'")
    if arguments.output:
        _destinations.check([arguments.output], [arguments.audio])
    _extras.require("genai", "tokenizers", "soundfile", "soxr", purpose="transcribing")
    model = language_models.load(arguments, arguments.model)
    start = time.perf_counter()
    transcript = model.transcribe(
        arguments.audio,
        language=arguments.language,
        translate=arguments.translate,
        timestamps=form != "text",
        prompt=arguments.prompt,
        stream=True,
        num_beams=arguments.num_beams,
    )
    if arguments.output:
        for segment in transcript:
            note(segment.text.strip())
        with atomic_write(arguments.output) as file:
            file.write(transcript.format(form).encode())
    else:
        for piece in transcript._pieces(form):
            print(text.printable(piece), end="", flush=True)
    if not arguments.json:
        heard = f"{transcript.duration:.1f} s ({transcript.language or 'no speech'})"
        note(f"Heard {heard} in {time.perf_counter() - start:.1f} s")
    if arguments.output:
        note(f"Wrote {arguments.output}.")
