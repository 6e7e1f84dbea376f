"""Models that are very large, or past a limit. The tests use them too."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from onnx.helper import make_node

import onnx
from onnx import TensorProto, helper, numpy_helper

FUNCTION = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
WIDTH = 16


def parse(text: str, opset: int = 20) -> onnx.ModelProto:
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> main '
    return onnx.parser.parse_model(header + text)


def assemble(
    nodes: Iterable[onnx.NodeProto], outputs: Sequence[str], **weights: np.ndarray
) -> onnx.ModelProto:
    model = parse(f"(float[n, {WIDTH}] x) => () {{}}")
    model.graph.node.extend(nodes)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def _blocks(count: int, source: Callable[[int], str]) -> tuple[list[onnx.NodeProto], dict]:
    """Make blocks of five nodes, each with weights of its own. Block i computes y{i}."""
    rng = np.random.default_rng(0)
    nodes, weights = [], {}
    for i in range(count):
        weights[f"w{i}"] = rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
        weights[f"b{i}"] = rng.standard_normal(WIDTH, np.float32)
        nodes += [
            make_node("MatMul", [source(i), f"w{i}"], [f"p{i}"]),
            make_node("Add", [f"p{i}", f"b{i}"], [f"q{i}"]),
            make_node("Tanh", [f"q{i}"], [f"r{i}"]),
            make_node("Sub", [f"r{i}", source(i)], [f"s{i}"]),
            make_node("Softmax", [f"s{i}"], [f"y{i}"]),
        ]
    return nodes, weights


def deep(size: int) -> onnx.ModelProto:
    nodes, weights = _blocks(size // 5, lambda i: f"y{i - 1}" if i > 0 else "x")
    return assemble(nodes, nodes[-1].output, **weights)


def wide(size: int) -> onnx.ModelProto:
    nodes, weights = _blocks(size // 5, lambda _: "x")
    join = make_node("Concat", [f"y{i}" for i in range(size // 5)], ["y"], axis=1)
    return assemble([*nodes, join], ["y"], **weights)


def elementwise_chain(size: int) -> onnx.ModelProto:
    names = ["x", *(f"y{i}" for i in range(size))]
    kinds = ("Sin", "Neg", "Cos", "Identity")
    nodes = [make_node(kinds[i % 4], [names[i]], [names[i + 1]]) for i in range(size)]
    return assemble(nodes, names[-1:])


def many_outputs(size: int) -> onnx.ModelProto:
    nodes = [make_node("LeakyRelu", ["x"], [f"y{i}"], alpha=i / size) for i in range(size)]
    return assemble(nodes, [node.output[0] for node in nodes])


def one_sum(size: int) -> onnx.ModelProto:
    nodes = list(many_outputs(size).graph.node)
    return assemble([*nodes, make_node("Sum", [node.output[0] for node in nodes], ["y"])], ["y"])


def many_inputs(size: int) -> onnx.ModelProto:
    """Older exporters list each weight as an input too."""
    model = deep(size)
    model.graph.input.extend(
        helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in model.graph.initializer
    )
    return model


LARGE = {
    "Deep": deep,
    "Deep, elementwise": elementwise_chain,
    "Deep, with weights as inputs": many_inputs,
    "Wide, into a Concat": wide,
    "Wide, into a Sum": one_sum,
    "Wide, each an output": many_outputs,
}
"""Each function takes a number of nodes, and makes a model with one input, x."""


def attention() -> onnx.ModelProto:
    """Make attention with 4 heads out of separate nodes, as exporters do."""
    return parse("""(float[1, 4, n, 64] x) => (float[] y) <float scale = {0.125}> {
        k = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, k) t = Mul(s, scale)
        p = Softmax(t) y = MatMul(p, x) }""")


def causal_attention() -> onnx.ModelProto:
    return parse(
        "(float[1, 4, n, 64] x) => (float[] y) { y = Attention<is_causal = 1>(x, x, x) }", 23
    )


ATTENTION = {
    "Attention, spelled out": attention,
    "The Attention operator, causal": causal_attention,
}


def _field(number: int, body: bytes) -> bytes:
    size, prefix = len(body), bytes([number << 3 | 2])
    while size > 127:
        size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
    return prefix + bytes([size]) + body


def _nested() -> bytes:
    graph = b""
    for _ in range(5000):
        # The three fields are a node, its attribute, and that attribute's graph.
        graph = _field(1, _field(5, _field(6, graph)))
    return b"\x08\x08" + _field(7, graph)


def calls(levels: int, leaf: str = "b = Neg(a)", times: int = 2) -> onnx.ModelProto:
    """Make nested functions, each of which calls the one below it `times` times."""
    functions = [f"{FUNCTION} F0 (a) => (b) {{ {leaf} }}"]
    for i in range(levels):
        body = " ".join(f"v{k + 1} = local.F{i}(v{k})" for k in range(times))
        functions.append(f"{FUNCTION} F{i + 1} (v0) => (v{times}) {{ {body} }}")
    return parse(f"(float[1] x) => (float[] y) {{ y = local.F{levels}(x) }} {' '.join(functions)}")


def _copied_constant() -> onnx.ModelProto:
    model = calls(14, "c = Constant<value = float[1] {0}>() b = Add(a, c)")
    large = numpy_helper.from_array(np.ones(1 << 18, np.float32))
    model.functions[0].node[0].attribute[0].t.CopyFrom(large)
    return model


def _copied_subgraph() -> onnx.ModelProto:
    call = "local.Both<g = g () => (bool r) {{ r = {} }}>(c)"
    text = "Not(c)"
    for _ in range(22):
        text = call.format(text)
    return parse(f"""(bool c) => (bool y) {{ y = {text} }} {FUNCTION} Both <g> (c) => (y) {{
        y = If<then_branch: graph = @g, else_branch: graph = @g>(c) }}""")


def _many_axes() -> onnx.ModelProto:
    return parse(f"(float[{', '.join('1' * 65)}] x) => (float[] y) {{ y = Neg(x) }}")


def _sparse() -> onnx.ModelProto:
    model = parse("() => (float[] y) { y = ReduceSum(w) }")
    values = helper.make_tensor("w", TensorProto.FLOAT, [1], [1])
    places = numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [1 << 36]))
    return model


PAST_A_LIMIT: dict[str, tuple[Callable[[], onnx.ModelProto | bytes], str]] = {
    "nested subgraphs": (_nested, "subgraphs nest more than 64 deep"),
    "nested calls": (lambda: calls(70, times=1), "nest more than 64 deep"),
    "recursion": (lambda: calls(0, "b = local.F0(a)"), "does a function call itself"),
    "calls that double": (lambda: calls(40), "functions expand to more than 500000 nodes"),
    "a constant in many calls": (_copied_constant, "functions expand to more than .* bytes"),
    "a subgraph in many calls": (_copied_subgraph, "functions expand to more than 500000 nodes"),
    "declared axes": (_many_axes, "at most 64 axes"),
    "computed axes": (
        lambda: parse("(float[1] x, int64[1000000000] s) => (float[] y) { y = Reshape(x, s) }"),
        "at most 64 numbers",
    ),
    "a window": (
        lambda: parse(
            "(float[1, 1, 5, 5] x) => (float[] y) "
            '{ y = MaxPool<kernel_shape = [65536, 65536], auto_pad = "SAME_UPPER">(x) }'
        ),
        "a kernel of 1 to 2147483647 elements",
    ),
    "a sparse tensor": (_sparse, "sparse tensors expand to more than"),
}
"""Each entry makes a model, and gives words that its refusal must contain."""


def doubling(op: str, start: np.ndarray, levels: int = 40) -> onnx.ModelProto:
    """Make a constant that doubles at each level. Folding it all would take a terabyte."""
    more = {"axis": 0} if op == "Concat" else {}
    nodes = [make_node(op, [f"c{i}"] * 2, [f"c{i + 1}"], **more) for i in range(levels)]
    return assemble(nodes, [f"c{levels}"], c0=start)


GROWING: dict[str, Callable[[], onnx.ModelProto]] = {
    "numbers that double": lambda: doubling("Concat", np.ones(1, np.float32)),
    "a string that doubles": lambda: doubling("StringConcat", np.array(["a"], object)),
}
"""These models load, but most of their work is left for a run."""


def serialized(model: onnx.ModelProto | bytes) -> bytes:
    return model if isinstance(model, bytes) else model.SerializeToString()
