"""Write a model in safetensors as ONNX, with a genai_config.json."""

import argparse
from pathlib import Path

from onward import genai
from onward._cli import common, text
from onward._cli.output import plain, print_json
from onward._cli.text import MODEL_HELP as MODEL_HELP
from onward._options import SessionOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    text.add_quantize_argument(parser)
    text.add_adapter_argument(parser, "to merge into the weights")
    parser.add_argument(
        "--threads", type=common.positive, default=0, help="(default: one for each core)"
    )


def main(arguments: argparse.Namespace) -> None:
    options = SessionOptions(intra_op_num_threads=arguments.threads)
    folder = genai.convert(
        arguments.model,
        arguments.output,
        quantize=arguments.quantize,
        adapter=arguments.adapter,
        options=options,
    )
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    size = sum(path.stat().st_size for path in files)
    if arguments.json:
        print_json({"folder": str(folder), "files": list(map(str, files)), "bytes": size})
    else:
        print(plain(f"Wrote {arguments.output}: {len(files)} files, {size / 1e6:.1f} MB."))
