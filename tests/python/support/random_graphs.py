"""Random small graphs around the patterns that rewrites look for: mostly near misses."""

import math
import random

import numpy as np

from onnx import helper, numpy_helper


class Value:
    def __init__(self, name, shape):
        self.name, self.shape = name, tuple(shape)

    @property
    def rank(self):
        return len(self.shape)


class RandomGraph:
    """Each method adds nodes. ValueError means that the shapes it drew do not fit together."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.dtype = np.dtype(self.pick("f4", "f4", "f4", "f4", "f8", "f2"))
        self.nodes, self.ports, self.initializers, self.values = [], [], [], []
        self.inputs = {}
        x = self.input(
            self.pick(2, 3, 4, 6) if self.chance(0.8) else 1
            for _ in range(self.pick(1, 2, 3, 3, 4, 4, 4))
        )
        for _ in range(self.pick(1, 1, 2, 3)):
            x = self.pick(*PATTERNS)(self, x)
        extra = [v for v in self.values if v is not x and self.chance(0.06)]
        self.outputs = [
            x,
            *(self.op("Shape", v, shape=[v.rank]) if self.chance(0.4) else v for v in extra),
        ]

    def model(self):
        outputs = [helper.make_empty_tensor_value_info(value.name) for value in self.outputs]
        graph = helper.make_graph(self.nodes, "g", self.ports, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def usually(self, usual, *others):
        return usual if self.chance(0.88) else self.pick(*others)

    def draw(self, shape):
        return self.numbers.uniform(-1.5, 1.5, tuple(shape)).astype(self.dtype)

    def feed(self, array):
        name = f"x{len(self.ports)}"
        # Open dimensions share one name, which must not be taken to mean that they are equal.
        declared = [size if self.chance(0.6) else "n" for size in array.shape]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.ports.append(
            helper.make_tensor_value_info(name, element, self.usually(declared, declared, None))
        )
        self.inputs[name] = array
        return Value(name, array.shape)

    def input(self, shape):
        return self.feed(self.draw(shape))

    def constant(self, array):
        array = np.asarray(array)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return Value(self.initializers[-1].name, array.shape)

    def ints(self, numbers):
        return self.constant(np.array(numbers, np.int64))

    def weights(self, shape):
        return self.usually(self.constant, self.feed)(self.draw(shape))

    def number(self, value, exact=False):
        """Usually give `value` as a scalar, but at times another number, or with axes of size 1."""
        value = value if exact else self.usually(value, value, value * 1.25)
        return self.constant(np.full([1] * self.usually(0, 1, 2, 5), value, self.dtype))

    def operand(self, x, axis):
        """Usually give a vector along `axis` of x, but at times anything else that broadcasts."""
        along = [x.shape[axis], *[1] * (x.rank - 1 - axis % x.rank)] if x.rank else []
        some = [size if self.chance(0.5) else 1 for size in x.shape]
        wider = [size if size > 1 else 3 for size in x.shape]
        return self.weights(
            self.pick(along, along, along, along, [], [1], some, x.shape, wider, [1, *some])
        )

    def op(self, name, *inputs, shape=None, **attributes):
        if shape is None:
            shape = np.broadcast_shapes(*(value.shape for value in inputs))
        if name in ("Add", "Mul") and self.chance(0.5):
            inputs = inputs[::-1]
        value = Value(f"v{len(self.nodes)}", shape)
        if name != "IsNaN":  # Later nodes pick among these, and expect floats.
            self.values.append(value)
        self.nodes.append(
            helper.make_node(name, [v.name for v in inputs], [value.name], **attributes)
        )
        return value

    def reduce(self, name, x, axes, keep=1):
        shape = np.zeros(x.shape).sum(tuple(axes), keepdims=bool(keep)).shape
        return self.op(name, x, self.ints(axes), shape=shape, keepdims=keep)

    def transpose(self, x, order):
        return self.op(
            "Transpose", x, shape=np.empty(x.shape).transpose(order).shape, perm=list(order)
        )

    def matmul(self, a, b):
        return self.op("MatMul", a, b, shape=(np.zeros(a.shape) @ np.zeros(b.shape)).shape)

    def reshape(self, x, shape):
        """Spells the shape in one of the ways that exporters do."""
        parts = []
        inferred = self.random.randrange(len(shape) + 1)
        for i, size in enumerate(shape):
            if i == inferred:
                parts.append(self.ints([-1]))
            elif size == 0 and x.shape[i : i + 1] != (0,):
                raise ValueError("Reshape would take this 0 for the size of its input")
            elif size in x.shape and self.chance(0.6):
                axis = x.shape.index(size)
                parts.append(self.op("Shape", x, shape=[1], start=axis, end=axis + 1))
            else:
                parts.append(
                    self.ints([0 if x.shape[i : i + 1] == (size,) and self.chance(0.5) else size])
                )
        target = self.op("Concat", *parts, shape=[len(shape)], axis=0)
        return self.op("Reshape", x, target, shape=shape)

    def with_rank(self, x, rank):
        if x.rank == rank:
            return x
        return self.reshape(
            x,
            [*[1] * (rank - x.rank), *x.shape[: rank - 1], math.prod(x.shape[rank - 1 :])][-rank:]
            if x.rank > rank
            else [*[1] * (rank - x.rank), *x.shape],
        )


def epilogue(g, y, axis):
    for _ in range(g.pick(0, 1, 2, 3)):
        kind = g.pick("Add", "Add", "Mul", "Sub", "residual", "norm", "activation", "activation")
        if kind == "residual":
            y = g.op(
                "Add",
                y,
                g.pick(
                    *(v for v in g.values if v.shape == y.shape and v.rank > 1), g.input(y.shape)
                ),
            )
        elif kind == "norm" and y.rank >= 2:
            vectors = [g.weights([y.shape[1]]) for _ in range(3)]
            variance = g.constant(np.abs(g.draw([y.shape[1]])) + g.dtype.type(0.5))
            y = g.op("BatchNormalization", y, *vectors, variance, shape=y.shape)
        elif kind in ("norm", "activation"):
            y = activation(g, y)
        else:
            y = g.op(kind, y, g.operand(y, axis))
    return y


def activation(g, x):
    kind = g.pick("plain", "plain", "clip", "gelu", "tanh gelu", "swish", "hard swish", "neutral")
    if kind == "plain":
        return g.op(g.pick("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Neg", "Abs"), x)
    if kind == "clip":
        bounds = [
            g.usually(g.constant, g.feed)(np.array(b, g.dtype))
            for b in g.pick((0, 6), (1, -1), (-0.5,))
        ]
        return g.op("Clip", x, *bounds)
    if kind == "neutral":
        name = g.pick("Add", "Sub", "Mul", "Div")
        return g.op(name, x, g.number(name in ("Mul", "Div")))
    same = g.usually(x, g.op("Neg", x))
    if kind == "swish":
        return g.op("Mul", x, g.op("Sigmoid", g.pick(same, g.op("Mul", same, g.number(1.702)))))
    if kind == "hard swish":
        gate = g.op("Add", same, g.number(3))
        gate = g.op("Clip", gate, *(g.constant(np.array(b, g.dtype)) for b in (0, g.usually(6, 5))))
        return g.op("Div", g.op("Mul", x, gate), g.number(6))
    if kind == "gelu":
        gate = g.op("Erf", g.op("Div", same, g.number(2**0.5)))
    else:
        cubic = g.op("Mul", g.op("Pow", same, g.number(3, exact=True)), g.number(0.044715))
        gate = g.op("Tanh", g.op("Mul", g.op("Add", x, cubic), g.number(0.7978845608)))
    factors = [x, g.op("Add", gate, g.number(1)), g.number(0.5)]
    g.random.shuffle(factors)
    return g.op("Mul", g.op("Mul", *factors[:2]), factors[2])


def linear(g, x):
    n = g.pick(1, 2, 3, 6)
    if x.rank == 2 and g.chance(0.5):
        flip_a, flip_b = g.usually(0, 1), g.pick(0, 1)
        m, k = x.shape[::-1] if flip_a else x.shape
        bias = [g.weights(g.pick([n], [n], [], [m, 1], [m, n]))] * g.pick(0, 1, 1)
        y = g.op(
            "Gemm",
            x,
            g.weights([n, k] if flip_b else [k, n]),
            *bias,
            shape=[m, n],
            transA=flip_a,
            transB=flip_b,
            alpha=g.usually(1.0, 0.5),
            beta=g.usually(1.0, 0.0, 2.0),
        )
    else:
        x = g.with_rank(x, max(x.rank, 1))
        y = g.matmul(x, g.weights(g.usually([x.shape[-1], n], [x.shape[-1]], [1, x.shape[-1], n])))
    return epilogue(g, y, -1)


def convolution(g, x):
    x = g.with_rank(x, g.pick(3, 4, 4))
    axes = x.rank - 2
    if g.chance(0.3):
        pads = [
            g.pick(0, 1, 1, 2) if i % x.rank >= 2 else g.usually(0, 0, 1) for i in range(2 * x.rank)
        ]
        shape = [size + pads[i] + pads[x.rank + i] for i, size in enumerate(x.shape)]
        fill = g.constant(np.array(g.usually(0, 1), g.dtype))
        x = g.op("Pad", x, g.ints(pads), fill, shape=shape, mode=g.usually("constant", "edge"))
    kernel = [g.pick(1, min(size, 2), min(size, 3)) for size in x.shape[2:]]
    strides = [g.pick(1, 1, 2) for _ in kernel]
    pads = [g.random.randrange(k) for k in kernel * 2]
    spatial = [
        (x.shape[2 + i] + pads[i] + pads[axes + i] - kernel[i]) // strides[i] + 1
        for i in range(axes)
    ]
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    if g.chance(0.25):
        return g.op(g.pick("MaxPool", "AveragePool"), x, shape=[*x.shape[:2], *spatial], **window)
    groups = g.pick(1, 1, x.shape[1])
    filters = groups * g.pick(1, 2, 3)
    bias = [g.weights([filters])] * g.pick(0, 1)
    y = g.op(
        "Conv",
        x,
        g.weights([filters, x.shape[1] // groups, *kernel]),
        *bias,
        shape=[x.shape[0], filters, *spatial],
        group=groups,
        **window,
    )
    y = epilogue(g, y, 1)
    return movement(g, y) if g.chance(0.4) else y


def norm(g, x):
    x = g.op("Add", g.with_rank(x, max(x.rank, 1)), g.input([*x.shape] or [1]))
    axes = g.pick([-1], [-1], [x.rank - 1], [0], list(range(max(x.rank - 2, 0), x.rank)))
    if g.chance(0.25):
        shifted = g.op("Sub", x, g.reduce("ReduceMax", x, axes, g.usually(1, 0)))
        powers = g.op("Exp", shifted)
        total = g.reduce("ReduceSum", powers, g.usually(axes, [0]), g.usually(1, 0))
        return (
            g.op("Div", powers, total)
            if g.chance(0.5)
            else g.op("Sub", shifted, g.op("Log", total))
        )
    if g.chance(0.7):
        x = g.op("Sub", x, g.reduce("ReduceMean", x, g.usually(axes, [0]), g.usually(1, 0)))
    square = g.op("Pow", x, g.number(2, exact=True)) if g.chance(0.5) else g.op("Mul", x, x)
    root = g.op(
        "Sqrt", g.op("Add", g.reduce("ReduceMean", square, axes, g.usually(1, 0)), g.number(0.125))
    )
    y = g.op("Div", x, root) if g.chance(0.7) else g.op("Mul", x, g.op("Reciprocal", root))
    for name in g.pick(
        ["Mul", "Add"], ["Mul", "Add"], ["Add", "Mul"], ["Mul", "Mul"], ["Add", "Add"], []
    ):
        y = g.op(name, y, g.operand(y, -1))
    return y


def attention(g, x):
    rank = g.pick(3, 4, 4, 4)
    q = g.op("Tanh", g.with_rank(x, rank))
    keys = g.pick(1, 3, q.shape[-2])

    def operand(rows, columns):
        shape = [*(g.usually(size, 1) for size in q.shape[:-2]), rows, columns][g.usually(0, 1) :]
        order = g.random.sample(range(len(shape)), len(shape))
        return g.transpose(g.input([shape[order.index(i)] for i in range(len(shape))]), order)

    def scaled(value):
        return (
            g.op(g.pick("Mul", "Div"), value, g.number(g.pick(0.5, 2, -1)))
            if g.chance(0.35)
            else value
        )

    scores = scaled(g.matmul(scaled(q), scaled(operand(q.shape[-1], keys))))
    for _ in range(g.pick(0, 1, 1, 2)):
        if g.chance(0.6):
            scores = g.op("Add", scores, g.operand(scores, -1))
        else:
            mask = g.feed(g.draw([g.pick(1, size) for size in scores.shape]) > -0.7)
            fill = g.number(g.pick(-np.inf, np.finfo(g.dtype).min, -4), exact=True)
            scores = g.op("Where", mask, *g.pick((scores, fill), (fill, scores)))
        scores = g.usually(scores, scaled(scores)) if g.dtype.itemsize > 2 else scores
    weights = g.op("Softmax", scores, axis=g.usually(-1, scores.rank - 1, -2))
    if g.chance(0.3):
        weights = g.op("Where", g.op("IsNaN", weights), g.number(g.usually(0, 1)), weights)
    y = g.matmul(weights, operand(weights.shape[-1], g.pick(1, 2, 5)))
    return movement(g, y) if g.chance(0.6) else y


def movement(g, x):
    for _ in range(g.pick(1, 2, 3)):
        x = g.with_rank(x, min(max(x.rank, 1), 6))
        axis = g.random.randrange(-x.rank, x.rank)
        resized = list(x.shape)
        kind = g.pick(
            "transpose",
            "transpose",
            "reshape",
            "batched",
            "expand",
            "slice",
            "concat",
            "reduce",
            "cast",
        )
        if kind == "transpose":
            x = g.transpose(x, g.random.sample(range(x.rank), x.rank))
        elif kind == "reshape":
            x = g.reshape(x, g.pick(x.shape, x.shape[::-1], [1, *x.shape], [math.prod(x.shape)]))
        elif kind == "batched" and x.rank >= 2:
            flipped = g.transpose(
                g.reshape(x, [math.prod(x.shape[:-2]), *x.shape[-2:]]),
                g.usually([0, 2, 1], [1, 0, 2]),
            )
            x = g.reshape(flipped, g.usually([*x.shape[:-2], *x.shape[:-3:-1]], x.shape))
        elif kind == "expand":
            small = g.operand(x, axis)
            target = g.op("Shape", x, shape=[x.rank])
            wide = g.op("Expand", small, target, shape=np.broadcast_shapes(small.shape, x.shape))
            x = g.op("Add", x, g.op("Mul", wide, g.number(2)) if g.chance(0.5) else wide)
        elif kind == "slice":
            start, end, step = g.pick(
                (0, 2**62, 1), (-1, -(2**62), -1), (0, 2, 1), (-2, 99, 1), (0, 99, 2)
            )
            resized[axis] = len(range(x.shape[axis])[start:end:step])
            x = g.op("Slice", x, *(g.ints([n]) for n in (start, end, axis, step)), shape=resized)
        elif kind == "concat":
            parts = g.pick([x], [x, x], [x, g.input(x.shape)])
            resized[axis] *= len(parts)
            x = g.op("Concat", *parts, shape=resized, axis=axis)
        elif kind == "reduce":
            x = g.reduce(g.pick("ReduceMean", "ReduceMax"), x, [axis], g.pick(0, 1))
        else:
            # Only a fresh input is cast: rounding would magnify the last digits of a computed one.
            other = g.input(x.shape)
            for dtype in (
                g.pick("f2", "f4", "f8", "i4", "?"),
                g.pick("f4", "i8", "i1", "?"),
                g.dtype,
            ):
                other = g.op("Cast", other, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
            del g.values[-3:-1]  # They have other types.
            x = g.op("Add", x, other)
    return x


def conv_of(g, x, filters, size):
    """Add a convolution, which is depthwise if `filters` is None."""
    x = g.with_rank(x, 4)
    filters, groups = (filters, 1) if filters else (x.shape[1], x.shape[1])
    weights = g.weights([filters, x.shape[1] // groups, size, size])
    shape = [x.shape[0], filters, *x.shape[2:]]
    return g.op("Conv", x, weights, shape=shape, group=groups, pads=[size // 2] * 4)


def separable(g, x):
    y = x = g.with_rank(x, 4)
    if g.chance(0.7):
        y = epilogue(g, conv_of(g, y, g.pick(2, 5), g.usually(1, 3)), 1)
    y = epilogue(g, conv_of(g, y, None, g.pick(3, 5)), 1)
    return epilogue(g, conv_of(g, y, x.shape[1], g.usually(1, 3)), 1) if g.chance(0.7) else y


def regrouping(g, x):
    """Add a Reshape between two Transposes, which merges or splits axes."""
    x = g.with_rank(x, min(max(x.rank, 2), 5))
    x = g.transpose(x, g.random.sample(range(x.rank), x.rank))
    shape = list(x.shape)
    for _ in range(g.pick(1, 2)):
        i = g.random.randrange(len(shape))
        if g.chance(0.5):
            shape[i : i + 2] = [math.prod(shape[i : i + 2])]
        else:
            part = g.pick(*(n for n in (1, 2, 3) if shape[i] % n == 0))
            shape[i : i + 1] = [part, shape[i] // part]
    return g.transpose(g.reshape(x, shape), g.random.sample(range(len(shape)), len(shape)))


def quantized(g, x):
    """Add quantized nodes on fresh inputs. The scales are powers of two, so results are exact."""
    if g.dtype != np.float32:
        raise ValueError("codes are dequantized to float32")

    def coding():
        zero = np.array(g.pick(0, 3, 100), g.pick("u1", "i1"))
        return g.usually(g.constant, g.feed)(np.float32(g.pick(0.25, 0.5))), g.constant(zero)

    def through_codes(y):
        first = coding()
        codes = g.op("QuantizeLinear", y, *first)
        g.values.pop()
        return g.op("DequantizeLinear", codes, g.usually(first[0], coding()[0]), first[1])

    def fresh(make, shape, scale):
        codes = make(g.numbers.integers(-9, 9, shape, np.int8))
        return g.op("DequantizeLinear", codes, g.constant(np.float32(scale)))

    y = first = fresh(g.feed, [g.pick(1, 2), 3, 3, 2], 0.5)
    for _ in range(g.pick(1, 2)):
        groups = g.pick(1, 1, 3)
        weights = fresh(g.constant, [3, 3 // groups, 3, 3], 1 / 16)
        y = g.op("Conv", y, weights, shape=y.shape, group=groups, pads=[1] * 4)
        for kind in g.random.choices(["codes", "codes", "Add", "Relu", "MaxPool"], k=g.pick(1, 3)):
            if kind == "Add":
                y = g.op(kind, y, g.usually(first, fresh(g.feed, g.pick([1, 3, 1, 2], []), 1)))
            elif kind == "MaxPool":
                y = g.op(kind, y, kernel_shape=[2, 2], pads=[0, 0, 1, 1])
            else:
                y = through_codes(y) if kind == "codes" else g.op(kind, y)
        y = through_codes(y)
    return g.op("Tanh", y)


PATTERNS = (
    separable,
    regrouping,
    quantized,
    activation,
    linear,
    linear,
    convolution,
    convolution,
    norm,
    attention,
    attention,
    movement,
)
