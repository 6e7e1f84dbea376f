"""Write a language model in safetensors as a folder of ONNX, with a genai_config.json."""

import argparse

from onward import genai
from onward._cli import flags
from onward._cli.output import plain, print_json
from onward._options import SessionOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model", "in safetensors")
    flags.add(parser, "--output", "a folder", required=True)
    flags.add(parser, "--quantize")
    flags.add(parser, "--adapter", "it is merged into the weights")
    flags.add(parser, "--threads")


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
        print_json({"output": str(folder), "files": list(map(str, files)), "bytes": size})
    else:
        print(plain(f"Wrote {arguments.output}: {len(files)} files, {size / 1e6:.1f} MB."))
