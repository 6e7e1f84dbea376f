"""Turning the benchmark's rows into the tables and the chart of docs/performance.md."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from onward._files import atomic_write

from harness.rows import Row
from harness.targets import SWEEP_RATIO, TARGETS, judged

DOCUMENT = Path(__file__).parents[2] / "docs" / "performance.md"
TIMES = "\N{MULTIPLICATION SIGN}"
TITLES = {
    "fp32": "float32",
    "openvino": "float32, against OpenVINO",
    "avx2": "Held to AVX2, against its peak",
    "int8": "int8",
    "int8 by pairs": "int8, without VNNI",
    "dequantized": "DequantizeLinear, against MatMulNBits",
    "dequantized memory": "Their peak memory",
    "bf16": "bf16, against float32",
    "shapes": "Changing shapes",
    "startup": "File to first answer",
    "memory": "Peak memory",
    "overhead": "A call from Python",
    "architectures": "Profiled",
    "held out": "Held out",
    "operators": "Operators",
    "many cores": "Modelled, against one thread",
    "csharp": "From C#",
    "python": "From Python",
    "lead": "The lead from C#, against that from Python",
    "real": "Other models",
    "eager": "Against eager PyTorch",
    "compiled": "Against torch.compile",
    "autocast": "bf16, against autocast",
    "step memory": "Peak memory",
    "first step": "From the command to the first step",
    "capacity": "Largest batch in 8 GiB",
    "scaling": "Examples a second, against two independent processes",
    "ddp": "Examples a second, against PyTorch's DDP",
    "shard": "A rank's optimizer state, against the whole",
    "idle": "A stage's idle time, against the ideal",
    "genai": "Against onnxruntime-genai",
    "llama.cpp": "Against llama.cpp",
    "generation memory": "Peak memory",
    "by name": "Against llama.cpp",
    "loading memory": "Peak memory, against the weights",
    "speech": "Two minutes of speech, against faster-whisper",
    "throughput": "8 clients, against llama-server",
    "first token": "Their first token, 95th percentile",
    "long context": "Decoding, against llama-server",
    "together": "32 prompts together, against apart",
    "one client": "One client, against the library",
    "embedding": "32 clients' sentences, against one batch",
    "lookup": "Prompt lookup, against none",
    "quantized cosine": "Cosine to float32",
    "top-1": "Top-1 as float32's",
    "on onnxruntime": "Our file, against itself on onnxruntime",
    "quantized speed": "A run, against our float32",
    "quantized size": "Size, against the original",
    "quantizing time": "Time to quantize, against NNCF",
    "quantizing memory": "Peak memory, against a tenth of the data",
    "divergence": "KL divergence, against plain rounding",
    "int4 size": "Size, against plain rounding",
}
SECTIONS = {
    "architectures": ("architectures", "held out"),
    "operators": ("operators",),
    "many cores": ("many cores",),
    "csharp": ("csharp", "python", "lead"),
    "training": ("eager", "compiled", "autocast", "step memory", "first step"),
    "capacity": ("capacity",),
    "parallel": ("scaling", "ddp", "shard", "idle"),
    "generation": ("genai", "llama.cpp", "generation memory"),
    "safetensors": ("by name", "loading memory", "speech"),
    "quantization": tuple(list(TITLES)[list(TITLES).index("quantized cosine") :]),
    "serving": (
        "throughput",
        "first token",
        "long context",
        "together",
        "one client",
        "embedding",
        "lookup",
    ),
}
"""These sections of the document each name the machine that they were measured on."""

SHARES = ("avx2", "scaling", "idle", "one client", "embedding", "loading memory", "lead")
"""In these measures the peer is a theoretical limit, not another engine."""

Table = list[list[str]]


def thread_counts(rows: list[Row]) -> dict[int, str]:
    return {n: f"{n} thread{'s' * (n > 1)}" for n in sorted({row.threads for row in rows})}


def amount(value: float, unit: str) -> str:
    if unit == "examples":
        return str(value)
    if unit == "times":
        return f"{value:.2f}{TIMES}"
    if unit == "cosine":
        return f"{value:.5f}"
    unit = unit.removesuffix(" alike")
    return (
        (f"{value:.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}")
        .replace(" /", "/")
        .replace(" %", "%")
    )


def ratio(row: Row) -> str:
    return f"{row.ratio:.0%}" if row.measure in SHARES else f"{row.ratio:.2f}{TIMES}"


def header(peer: str, title: str = "") -> str:
    """Return the heading that goes above the output of `line`, in the terminal."""
    return f"{title:54}{'Onward':>11}{peer:>11}{'Ratio':>8}"


def line(row: Row) -> str:
    """Format a row for the terminal."""
    title = f"{row.measure:19}{row.case:35}"
    if len(row.case) > 35:
        title += "\n" + 54 * " "
    text = f"{title}{amount(row.onward, row.unit):>11}"
    if math.isnan(row.peer):
        return text + "   no peer"
    text += f"{amount(row.peer, row.unit):>11}{ratio(row):>8}"
    if row.peer_name:
        text += f"   {row.peer_name}"
    if row.share_of_peak is not None:
        text += f"   {row.share_of_peak:.0%} of the peak"
    return text if row.cosine is None else f"{text}   cosine {row.cosine:.5f}"


def summary(rows: list[Row]) -> Table:
    threads = thread_counts(rows)
    table = [["Measure", *threads.values(), "Target"]]
    for target in TARGETS:
        figures = [target.reached(rows, n) for n in threads]
        if any(x is not None for x in figures):
            cells = [
                "" if x is None else target.form.format(x) + " (missed)" * (not target.is_met_by(x))
                for x in figures
            ]
            table.append([target.label, *cells, target.form.format(target.goal)])
    return table


def details(rows: list[Row]) -> Table:
    """Return the table of all cases. A case that Onward loses is in bold."""
    header = ["Measure", "Case"]
    for label in thread_counts(rows).values():
        header += [f"Onward, {label}", "Peer", "Ratio"]
    cells: dict[tuple[str, str], list[str]] = {}
    for row in sorted(rows, key=lambda row: (list(TITLES).index(row.measure), row.threads)):
        bold = "**" * (row.ratio < 1 and row.measure not in SHARES)
        own = cells.setdefault((TITLES[row.measure], row.case), [""] * (len(header) - 2))
        at = 3 * list(thread_counts(rows)).index(row.threads)
        shows_share = row.measure in ("genai", "by name", "eager") and row.share_of_peak is not None
        own[at : at + 3] = (
            amount(row.onward, row.unit) + (f" ({row.share_of_peak:.0%})" if shows_share else ""),
            amount(row.peer, row.unit) + f" ({row.peer_name})" * bool(row.peer_name),
            bold + ratio(row) + bold,
        )
    return [header, *([*key, *values] for key, values in cells.items())]


def markdown(table: Table) -> str:
    rule = ["---" if title in ("Measure", "Case") else "--:" for title in table[0]]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (table[0], rule, *table[1:]))


def draw(table: Table, path: Path) -> None:
    """Draw a bar for each ratio in the table of details."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    header, *lines = (cells for cells in table if not cells[-1].endswith("%"))
    columns = [i for i, title in enumerate(header) if title == "Ratio"]
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "onward", "font.size": 8}):
        figure = Figure((8, 0.8 + 0.22 * len(lines)), layout="constrained")
        axes = figure.subplots()
        height = 0.8 / len(columns)
        for i, column in enumerate(columns):
            widths = [float(cells[column].strip("*" + TIMES)) - 1 for cells in lines]
            places = [j - 0.4 + (i + 0.5) * height for j in range(len(lines))]
            label = header[column - 2].removeprefix("Onward, ")
            axes.barh(places, widths, height, left=1, label=label)
        axes.set_yticks(range(len(lines)), [f"{cells[0]}: {cells[1]}" for cells in lines])
        axes.set_ylim(len(lines) - 0.5, -0.5)
        axes.set_xscale("log")
        axes.set_xticks(ticks := (0.8, 1, 1.25, 1.5, 2, 3, 4, 6), [f"{x}{TIMES}" for x in ticks])
        axes.minorticks_off()
        axes.set_axisbelow(True)
        axes.grid(axis="x", color="0.9")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xlabel("The peer's time or memory over Onward's. To the right, Onward is better.")
        axes.legend()
        with atomic_write(path) as file:
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})


def fill(document: str, parts: Iterable[tuple[str, str]]) -> str:
    """Replaces what stands between <!-- NAME --> and the next <!-- end -->."""
    for name, text in parts:
        place = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", document, re.DOTALL)
        if place is None:
            raise SystemExit(f"{DOCUMENT} has no place marked <!-- {name} -->")
        document = document[: place.start(1)] + text + document[place.end(1) :]
    return document


def listed(rows: list[Row]) -> list[Row]:
    """Return the rows that the document lists. Of the sweep's, those are the slow ones."""
    short = {row.case for row in judged(rows) if row.ratio < SWEEP_RATIO}
    return [row for row in rows if row.measure != "operators" or row.case in short]


def record(rows: list[Row], machine: str) -> None:
    """Rewrite each section of the document that the rows belong to."""
    real = [row for row in rows if row.measure == "real"]
    parts = {"real": markdown([cells[1:] for cells in details(real)])} if real else {}
    inference = [row for row in rows if row not in real]
    for name, measures in SECTIONS.items():
        if own := [row for row in rows if row.measure in measures]:
            parts[name] = "\n".join(
                [machine + "\n", markdown(summary(own)), markdown(details(listed(own)))]
            )
            inference = [row for row in inference if row not in own]
    if inference:
        parts |= {"machine": machine + "\n", "summary": markdown(summary(inference))}
        parts["details"] = markdown(details(inference))
        draw(details(inference), DOCUMENT.with_suffix(".svg"))
    write(parts)


def write(parts: dict[str, str]) -> None:
    document = fill(DOCUMENT.read_text(), parts.items())
    with atomic_write(DOCUMENT) as file:
        file.write(document.encode())
