"""Llama-shaped models of random weights, as onnxruntime-genai and llama.cpp lay them out."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onnx
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32
ROPE_BASE = 10_000.0


@dataclass(frozen=True)
class Llama:
    """The sizes of a Llama-shaped model, whose embedding is tied to its head."""

    width: int
    layers: int
    heads: int
    key_heads: int
    inner: int
    vocabulary: int
    context: int = 8192

    @property
    def depth(self) -> int:
        return self.width // self.heads

    @property
    def key_width(self) -> int:
        return self.key_heads * self.depth

    def bytes_for_token(self, precision: str, cached: int, cache_bytes: int = 4) -> float:
        """Return the bytes that Onward reads for a token. A 4-bit block has a 16-bit scale."""
        layer = self.width * (2 * self.width + 2 * self.key_width + 3 * self.inner)
        weights = self.layers * layer + self.vocabulary * self.width
        each = 4 if precision == "fp32" else 0.5 + 2 / BLOCK
        return weights * each + cached * self.layers * 2 * self.key_width * cache_bytes


SMOLLM2 = Llama(576, 30, 9, 3, 1536, 49152)
ONE_BILLION = Llama(2048, 16, 32, 8, 8192, 128256)
"""These are the sizes of Llama 3.2 1B."""
EIGHT_BILLION = Llama(4096, 32, 32, 8, 14336, 128256)
"""These are the sizes of Llama 3.1 8B, whose head is as large as this tied one."""


def random_blocks(
    rng: np.random.Generator, rows: int, columns: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Draw 4-bit weights, with scales that fit bfloat16, as those from a bfloat16 model do."""
    codes = rng.integers(0, 256, (rows, columns // BLOCK, BLOCK // 2), np.uint8)
    scales = (rng.standard_normal((rows, columns // BLOCK)) / 4 / columns**0.5).astype(np.float32)
    return codes, (scales.view(np.uint32) & 0xFFFF0000).view(np.float32)


class _Graph:
    def __init__(self, precision: str, rng: np.random.Generator, floats: Any) -> None:
        self.precision, self.rng, self.floats = precision, rng, floats
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, array: Any) -> str:
        array = np.asarray(array)
        if array.dtype == np.float32:
            array = array.astype(self.floats, copy=False)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def node(
        self, op: str, *inputs: str, outputs: tuple[str, ...] = ("?",), **attributes: Any
    ) -> list[str]:
        names = [f"v{len(self.nodes)}_{i}" if x == "?" else x for i, x in enumerate(outputs)]
        domain, _, op = op.rpartition(".")
        self.nodes.append(helper.make_node(op, inputs, names, domain=domain, **attributes))
        return names

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.node(op, *inputs, **attributes)[0]

    def matrix(self, k: int, n: int) -> list[str]:
        if self.precision == "fp32":
            return [
                self.constant(self.rng.standard_normal((k, n), np.float32) / np.float32(k**0.5))
            ]
        return [self.constant(each) for each in random_blocks(self.rng, n, k)]

    def linear(self, x: str, k: int, n: int, weights: list[str] | None = None, **more: Any) -> str:
        weights = weights or self.matrix(k, n)
        if self.precision == "fp32":
            return self.op("MatMul", x, *weights, **more)
        more |= {"K": k, "N": n, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        return self.op("com.microsoft.MatMulNBits", x, *weights, **more)

    def embed(self, head: list[str], vocabulary: int) -> str:
        if self.precision == "fp32":
            return self.op("Gather", self.op("Transpose", head[0], perm=[1, 0]), "input_ids")
        rows = self.op("Reshape", head[0], self.constant([vocabulary, -1]))
        return self.op(
            "com.microsoft.GatherBlockQuantized", rows, "input_ids", head[1], block_size=BLOCK
        )

    def add_and_norm(self, x: str, y: str, width: int) -> tuple[str, str]:
        gain = self.constant(self.rng.uniform(0.5, 1.5, width).astype(np.float32))
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        normed, _, _, total = self.node(op, x, y, gain, outputs=("?", "", "", "?"), epsilon=1e-5)
        return total, normed


def _decoder(m: Llama, g: _Graph, *, pruned: bool) -> None:
    lengths = g.op("ReduceSum", "attention_mask", g.constant([1]), keepdims=0)
    last = g.op("Cast", g.op("Sub", lengths, g.constant([1])), to=TensorProto.INT32)
    total = g.op("Gather", g.op("Shape", "attention_mask"), g.constant(1))
    total = g.op("Cast", total, to=TensorProto.INT32)
    angles = np.outer(np.arange(m.context), ROPE_BASE ** -(np.arange(0, m.depth, 2) / m.depth))
    tables = [g.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
    head = g.matrix(m.width, m.vocabulary)
    x = g.embed(head, m.vocabulary)
    normed = g.op(
        "SimplifiedLayerNormalization", x, g.constant(np.ones(m.width, np.float32)), epsilon=1e-5
    )
    for i in range(m.layers):
        attended = g.op(
            "com.microsoft.GroupQueryAttention",
            g.linear(normed, m.width, m.width + 2 * m.key_width),
            *(
                "",
                "",
                f"past_key_values.{i}.key",
                f"past_key_values.{i}.value",
                last,
                total,
                *tables,
            ),
            outputs=("?", f"present.{i}.key", f"present.{i}.value"),
            num_heads=m.heads,
            kv_num_heads=m.key_heads,
            do_rotary=1,
        )
        x, normed = g.add_and_norm(x, g.linear(attended, m.width, m.width), m.width)
        gate, up = (g.linear(normed, m.width, m.inner) for _ in range(2))
        inner = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
        x, normed = g.add_and_norm(x, g.linear(inner, m.inner, m.width), m.width)
    if pruned:
        last = g.op("Gather", normed, g.constant(-1), axis=1)
        normed = g.op("Unsqueeze", last, g.constant([1]))
    g.linear(normed, m.width, m.vocabulary, head, outputs=("logits",))


def write_onnx(
    m: Llama,
    precision: str,
    folder: Path,
    rng: np.random.Generator,
    floats: Any = np.float32,
    *,
    pruned: bool = False,
) -> None:
    """Write a model and its genai_config.json, but no tokenizer, in "fp32" or "int4".

    All its floats have the type `floats`.
    """
    g = _Graph(precision, rng, floats)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(floats))
    _decoder(m, g, pruned=pruned)

    def caches(prefix: str) -> list[onnx.ValueInfoProto]:
        names = (f"{prefix}.{i}.{kind}" for i in range(m.layers) for kind in ("key", "value"))
        shape = ["batch", m.key_heads, f"{prefix}_length", m.depth]
        return [helper.make_tensor_value_info(name, element, shape) for name in names]

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", f"{name}_length"])
        for name in ("input_ids", "attention_mask")
    ]
    logits = helper.make_tensor_value_info(
        "logits", element, ["batch", 1 if pruned else "input_ids_length", m.vocabulary]
    )
    graph = helper.make_graph(
        g.nodes, "llama", inputs + caches("past_key_values"), [logits, *caches("present")]
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    # Protobuf copies a whole message by serializing it, which fails past 2 GB.
    while g.weights:
        model.graph.initializer.add().CopyFrom(g.weights.pop(0))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    decoder = {
        "filename": "model.onnx",
        "head_size": m.depth,
        "hidden_size": m.width,
        "num_attention_heads": m.heads,
        "num_key_value_heads": m.key_heads,
        "num_hidden_layers": m.layers,
    }
    about = {"type": "llama", "vocab_size": m.vocabulary, "context_length": m.context}
    about |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder": decoder}
    config = {"model": about, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config, indent=2))


def write_tokenizer(m: Llama, folder: Path) -> None:
    """Write a tokenizer in which each token is a word, such as "w7"."""
    model = {"type": "WordLevel", "unk_token": "w0"}
    vocabulary = {"vocab": {f"w{i}": i for i in range(m.vocabulary)}}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": model | vocabulary,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def write_gguf(m: Llama, path: Path, rng: np.random.Generator) -> None:
    """Write a model for llama.cpp, with every matrix in Q4_0, and a word for each token."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(m.context)
    writer.add_embedding_length(m.width)
    writer.add_block_count(m.layers)
    writer.add_feed_forward_length(m.inner)
    writer.add_head_count(m.heads)
    writer.add_head_count_kv(m.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(m.vocabulary)
    writer.add_tokenizer_model("llama")
    special, single = ["<unk>", "<s>", "</s>"], [f"<0x{byte:02X}>" for byte in range(256)]
    words = [f"\N{LOWER ONE EIGHTH BLOCK}w{i}" for i in range(259, m.vocabulary)]
    kinds = gguf.TokenType
    writer.add_token_list(special + single + words)
    writer.add_token_types([kinds.CONTROL] * 3 + [kinds.BYTE] * 256 + [kinds.NORMAL] * len(words))
    shapes = {"token_embd": (m.vocabulary, m.width), "output_norm": None}
    layer = {"attn_norm": None, "attn_q": (m.width, m.width), "attn_output": (m.width, m.width)}
    layer |= dict.fromkeys(("attn_k", "attn_v"), (m.key_width, m.width))
    layer |= {"ffn_norm": None, "ffn_down": (m.width, m.inner)}
    layer |= dict.fromkeys(("ffn_gate", "ffn_up"), (m.inner, m.width))
    shapes |= {f"blk.{i}.{name}": shape for i in range(m.layers) for name, shape in layer.items()}
    for name, shape in shapes.items():
        if shape is None:
            writer.add_tensor(f"{name}.weight", np.ones(m.width, np.float32))
            continue
        codes, scales = random_blocks(rng, *shape)
        blocks = np.concatenate([scales.astype(np.float16)[..., None].view(np.uint8), codes], -1)
        writer.add_tensor(
            f"{name}.weight", blocks.reshape(shape[0], -1), raw_dtype=gguf.GGMLQuantizationType.Q4_0
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
