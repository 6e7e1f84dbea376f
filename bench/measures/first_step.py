"""The time from `onward train` to the end of its first step, beside a short PyTorch program."""

import compileall
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import onward
from huggingface_hub import snapshot_download

import workers
from harness.rows import Row, Settings
from measures.training import BUILDS, python_of
from models import suite
from models.language_models import SMOLLM2
from workers.training_worker import RANK

EXAMPLES = [(f"Is the parcel with the number {i} on its way?", f"{i % 3} days") for i in range(200)]
BATCH = ["--batch-size", "4"]


def write_data(folder: Path) -> None:
    with (folder / "texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *EXAMPLES])
    with (folder / "chats.jsonl").open("w") as file:
        for turns in EXAMPLES:
            roles = zip(("user", "assistant"), turns, strict=True)
            messages = [{"role": role, "content": text} for role, text in roles]
            print(json.dumps({"messages": messages}), file=file)


def seconds_until_logged(command: list[object], log: Path) -> float:
    log.unlink(missing_ok=True)
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), cwd=log.parent, stdout=subprocess.DEVNULL
    ) as job:
        while not (log.exists() and log.stat().st_size):
            if job.poll():
                raise SystemExit(f"{command} failed")
            time.sleep(0.005)
        job.kill()
        return time.perf_counter() - start


def first_step(settings: Settings) -> Iterator[Row]:
    """Each program is given its model's place on the disk, so that none asks the hub."""

    def on_disk(name: str) -> str:
        return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])

    encoder, language_model = map(on_disk, ("sentence-transformers/all-MiniLM-L6-v2", SMOLLM2))
    on_disk("Xenova/all-MiniLM-L6-v2")
    # An installer compiles a package's modules, as it has done for the peers.
    compileall.compile_dir(Path(onward.__file__).parent, quiet=1)
    cases = {
        "minilm": ([suite.model_path("minilm"), "texts.csv"], encoder),
        "smollm2 lora": ([language_model, "chats.jsonl", "--lora", RANK], language_model),
    }
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "log")
        write_data(log.parent)
        for case in filter(settings.wants, cases):
            own, model = cases[case]
            flags = [*BATCH, "--threads", settings.threads, "--log", log, "--overwrite"]
            script = [*workers.script("first_step_worker"), model, own[1], settings.threads, log]
            commands = {"onward": [sys.executable, "-m", "onward", "train", *own, *flags]}
            commands |= {build: [python_of(build), "-W", "ignore", *script] for build in BUILDS}
            # The first round only brings the files into memory.
            rounds = [
                {engine: seconds_until_logged(command, log) for engine, command in commands.items()}
                for _ in range(1 + settings.rounds)
            ][1:]
            ms = {x: 1000 * statistics.median(each[x] for each in rounds) for x in commands}
            peer = min(BUILDS, key=ms.__getitem__)
            yield Row("first step", case, settings.threads, ms["onward"], ms[peer], peer_name=peer)
