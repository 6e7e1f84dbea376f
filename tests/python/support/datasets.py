"""Small models with their tokenizers, and data for them as people have it."""

import csv
import json

import numpy as np
import PIL.Image

import onnx
from support import small_language_models as small
from support.helpers import f32, floats, parse

TOPICS = {"Fruit": "abcdef", "Größe": "ghijkl", "tool": "mnopqr"}
"""Each topic's texts have letters of their own."""
COLOURS = {"blue": (30, 40, 220), "green": (40, 200, 50), "red": (220, 30, 40)}


def labelled_texts(rng, count=90):
    def text(letters):
        return " ".join("".join(rng.choice([*letters], 3)) for _ in range(rng.integers(2, 6)))

    topics = [[*TOPICS][i % len(TOPICS)] for i in range(count)]
    return [(text(TOPICS[topic]), topic) for topic in topics]


def write_sheet(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def write_lines(path, records):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": r, "content": x} for r, x in zip(roles, texts, strict=False)]}


def encoder(folder, rng):
    graph = """(int64[b, s] input_ids, int64[b, s] attention_mask)
        => (float[b, s, 16] last_hidden_state) {
        e = Gather(table, input_ids) m = MatMul(e, w) last_hidden_state = Tanh(m) }"""
    model = parse(graph, table=floats(rng, small.VOCABULARY, 16), w=floats(rng, 16, 16) / 4)
    return small.add_tokenizer(small.save(folder, model)) / "model.onnx"


def image_classifier(path, rng):
    graph = """(float[n, 3, 16, 16] x) => (float[n, 10] y) {
        c = Conv(x, w) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p)
        y = Gemm<transB = 1>(f, fc_w, fc_b) }"""
    shapes = {"w": (8, 3, 3, 3), "fc_w": (10, 8), "fc_b": (10,)}
    onnx.save(parse(graph, **{name: floats(rng, *x) / 4 for name, x in shapes.items()}), path)


def write_pictures(folder, rng, count=12):
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = colour + rng.integers(-30, 30, (20 + i, 30 - i, 3))
            PIL.Image.fromarray(np.uint8(pixels)).save(
                folder / name / f"{i}.{('png', 'jpg')[i % 2]}"
            )


def uneven(rows, columns):
    """Return a matrix that looks trained, since its rows differ in size. It is always the same."""
    waves = np.sin(np.arange(rows * columns) ** 2 % 1009).reshape(rows, columns)
    return f32(np.round(waves * np.linspace(1, 16, rows)[:, None] ** 2) / 1024)


def pretrained_classifier():
    graph = """(float[n, 64] x) => (float[n, 5] y) {
        m = MatMul(x, w) h = Tanh(m) y = Gemm(h, fc_w, fc_b) }"""
    return parse(graph, w=uneven(64, 64), fc_w=uneven(64, 5), fc_b=np.zeros(5, "f"))


def signed_rows():
    x = 8 * uneven(64, 40).T
    return {"x": x, "labels": (x[:, -1] > 0).astype(np.int64)}
