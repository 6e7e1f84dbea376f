"""Small graphs that between them use every gradient rule.

Each computes `y`. A tuple stands for normal numbers of that shape; it and any float64 array get a
gradient. Other arrays, and lists of integers, are constants. `{T}` is the type of the floats.
"""

import zlib
from dataclasses import dataclass

import numpy as np

import onnx
from onnx import helper, numpy_helper


@dataclass
class Case:
    body: str
    given: dict
    opset: int

    def __post_init__(self):
        rng = np.random.default_rng(zlib.crc32(self.body.encode()))
        arrays = {
            name: rng.standard_normal(x) if isinstance(x, tuple) else np.asarray(x)
            for name, x in self.given.items()
        }
        self.floats = {name: x for name, x in arrays.items() if x.dtype == np.float64}
        self.constants = {name: x for name, x in arrays.items() if x.dtype != np.float64}

    def model(self, dtype, shapes="fixed"):
        """It has one more input, `probe`, and gives `y` and `loss`, the sum of their product."""
        number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        body = self.body if "y = " in self.body or "y, " in self.body else f"y = {self.body}"
        body = body.replace("{T}", "double" if dtype == np.float64 else "float")
        graph = onnx.parser.parse_graph(
            f"g () => () {{ {body} terms = Mul(y, probe) loss = ReduceSum<keepdims = 0>(terms) }}"
        )
        for name, x in self.floats.items():
            shape = x.shape if shapes == "fixed" else [None] * x.ndim
            graph.input.append(helper.make_tensor_value_info(name, number, shape))
        graph.input.append(helper.make_tensor_value_info("probe", number, None))
        graph.output.extend(helper.make_tensor_value_info(n, number, None) for n in ("y", "loss"))
        graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in self.constants.items())
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


CASES = []


def case(body, opset=22, **given):
    CASES.append(Case(body, given, opset))


def between(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape)


def with_zeros(*shape):
    """Its first row has two, and its second one."""
    x = between(0.5, 1.5, *shape)
    x[0, 1] = x[0, 2] = x[1, 1] = 0
    return x


def f32(*numbers):
    return np.array(numbers, np.float32)


# Elementwise

for op in [
    "Abs",
    "Neg",
    "Exp",
    "Erf",
    "Sin",
    "Cos",
    "Atan",
    "Sinh",
    "Cosh",
    "Tanh",
    "Asinh",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Mish",
    "LeakyRelu",
    "Elu",
    "Celu",
    "Selu",
    "ThresholdedRelu",
    "HardSigmoid",
    "HardSwish",
    "Gelu",
    "Shrink",
    "Identity",
    "Floor",
    "Ceil",
    "Round",
    "Sign",
    "Dropout",
]:
    case(f"{op}(a)", a=between(-4, 4, 3, 7))
for op in ("Log", "Sqrt", "Reciprocal", "Acosh"):
    case(f"{op}(a)", a=between(1.2, 3, 3, 7))
for op in ("Asin", "Acos", "Atanh", "Tan"):
    case(f"{op}(a)", a=between(-0.8, 0.8, 3, 7))
for op in ("Expm1", "Log1p"):
    case(f"{op}(a)", 29, a=between(-0.8, 0.8, 3, 7))
case('Gelu<approximate = "tanh">(a)', a=between(-4, 4, 3, 7))
case("Swish<alpha = 1.5>(a)", 24, a=(3, 7))
case("Elu<alpha = 0.5>(a)", a=np.array([-800.0, 800, 1]))
case("Celu<alpha = 2.0>(a)", a=(9,))
case("Clip(a, low, high)", a=(5, 7), low=np.array(-0.3), high=np.array(0.6))
case("Clip(a, , high)", a=(5, 7), high=np.array(0.6))
case("Clip(a, low)", a=(5, 7), low=np.array(0.1))
for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"):
    case(f"{op}(a, b)", a=(2, 3, 4), b=between(0.5, 1, 3, 1))
for a, b in [((2, 1, 4), (3, 1)), ((), (2, 3)), ((1, 3), (1, 3)), ((2, 3), (2, 3))]:
    case("Mul(a, b)", a=a, b=b)
case("Mod<fmod = 1>(a, b)", a=between(-5, 5, 3, 4), b=between(1, 2, 4))
case("Pow(a, b)", a=between(0.5, 2, 3, 4), b=(4,))
case("Pow(a, n)", a=np.array([-1.5, 0, 2, 0]), n=[3, 2, -1, 0])
for op in ("Sum", "Mean", "Max"):
    case(f"{op}(a, b, c)", a=(3, 4), b=(4,), c=(3, 1))
case("Where(c, a, b)", c=np.array([[True], [False], [True]]), a=(3, 4), b=(4,))
case("d = Cast<to = 11>(a) y = CastLike(d, a)", a=(3,))
case("s = Mul(a, a) t = Add(s, a) y = Mul(t, s)", a=(2, 3))

# Reductions

for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
    a = between(0.5, 2, 2, 3, 4)
    case(f"Reduce{op}<keepdims = 0>(a, axes)", a=a, axes=[-1, 0])
    case(f"Reduce{op}(a)", a=a)
case("ReduceMean<noop_with_empty_axes = 1>(a)", a=(2, 3))
case("ReduceProd(a, axes)", a=with_zeros(3, 4), axes=[1])
for flags in ("exclusive = 0", "exclusive = 1, reverse = 1"):
    case(f"CumSum<{flags}>(a, axis)", a=(3, 4), axis=np.array(1))
    case(f"CumProd<{flags}>(a, axis)", 26, a=with_zeros(3, 4), axis=np.array(1))
case("LogCumSumExp<axis = 1>(a)", 29, a=(3, 4))

# Shapes and indices

case("Reshape(a, shape)", a=(2, 3, 4), shape=[0, -1])
case("Flatten<axis = 2>(a)", a=(2, 3, 4))
case("u = Unsqueeze(a, axes) y = Squeeze(u, first)", a=(2, 3), axes=[0, 2], first=[0])
case("Transpose<perm = [2, 0, 1]>(a)", a=(2, 3, 4))
case("Transpose(a)", a=(2, 3, 4))
case("Expand(a, shape)", a=(3, 1), shape=[2, 1, 4])
case("Tile(a, repeats)", a=(2, 3), repeats=[3, 2])
case("Concat<axis = -1>(a, b, a)", a=(2, 3), b=(2, 1))
case("unused, y, rest = Split<axis = 1>(a, sizes)", a=(2, 6), sizes=[1, 3, 2])
case("Slice(a, starts, ends)", a=(4, 5), starts=[-3, 1], ends=[100, -1])
case("Slice(a, starts, ends, axes)", a=(4, 5), starts=[3], ends=[1], axes=[-1])
case(
    "Slice(a, starts, ends, axes, steps)",
    a=(5, 6),
    starts=[-1, 0],
    ends=[-9, 6],
    axes=[0, 1],
    steps=[-2, 3],
)
case("Pad(a, pads, fill)", a=(3, 4), pads=[1, -1, 0, 2], fill=())
for mode in ("reflect", "edge", "wrap"):
    case(f'Pad<mode = "{mode}">(a, pads, , axes)', a=(3, 4), pads=[2, 3], axes=[1])
case("Trilu(a)", a=(4, 4))
case("DepthToSpace<blocksize = 2>(a)", a=(1, 8, 2, 3))
case("SpaceToDepth<blocksize = 2>(a)", a=(1, 2, 4, 2))
case("CenterCropPad(a, shape)", a=(5, 2), shape=[3, 4])
case("ReverseSequence(a, lengths)", a=(4, 2, 3), lengths=[2, 4])
case("Compress<axis = 0>(a, keep)", a=(3, 2), keep=np.array([True, False, True]))
for axis in (0, 1, -1):
    case(f"Gather<axis = {axis}>(a, i)", a=(3, 4, 3), i=np.array([[0, 2], [-1, 0]], np.int32))
case("Gather<axis = 1>(a, i)", a=(2, 3, 4), i=np.array(0))
case("GatherElements<axis = 1>(a, i)", a=(3, 4), i=[[0, 0, -1], [3, 1, 1]])
case("GatherND(a, i)", a=(3, 4, 2), i=[[0, 1], [2, -1], [0, 1]])
case("GatherND<batch_dims = 1>(a, i)", a=(2, 4, 2), i=[[1], [3]])
case("ScatterElements<axis = 1>(a, i, b)", a=(2, 4), i=[[0, 2], [3, 1]], b=(2, 2))
case("ScatterND(a, i, b)", a=(4, 3), i=[[2], [0]], b=(2, 3))
for how in ("add", "mul", "max", "min"):
    case(
        f'ScatterElements<axis = 1, reduction = "{how}">(a, i, b)',
        a=with_zeros(2, 4),
        i=[[0, 2, 2], [1, 1, 3]],
        b=(2, 3),
    )
    case(f'ScatterND<reduction = "{how}">(a, i, b)', a=(4, 3), i=[[2], [0], [2]], b=(3, 3))
case("y, i = TopK<axis = 0>(a, k)", a=(5, 3), k=[2])

# Products

for a, b in [((3, 4), (4, 5)), ((2, 3, 4), (4, 5)), ((4,), (4, 5)), ((3, 4), (4,)), ((4,), (4,)),
             ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (2, 4, 3))]:  # fmt: skip
    case("MatMul(a, b)", a=a, b=b)
case("Gemm<alpha = 0.5, beta = 2.0, transA = 1>(a, b, c)", a=(4, 3), b=(4, 5), c=(3, 1))
case("Gemm<transB = 1>(a, b, c)", a=(3, 4), b=(5, 4), c=(5,))
case('Einsum<equation = "bij,jk->kbi">(a, b)', a=(2, 3, 4), b=(4, 2))
case("Attention<is_causal = 1>(q, k, v)", 23, q=(2, 4, 5, 3), k=(2, 2, 5, 3), v=(2, 2, 5, 2))
case("Attention<is_causal = 1>(q, k, v)", 23, q=(2, 4, 3, 3), k=(2, 2, 5, 3), v=(2, 2, 5, 3))
case("Attention(q, k, v, bias)", 23, q=(2, 2, 3, 4), k=(2, 2, 5, 4), v=(2, 2, 5, 2), bias=(3, 5))
case("Attention(q, k, v, mask)", 23, q=(1, 2, 3, 4), k=(1, 2, 2, 4), v=(1, 2, 2, 2),
     mask=np.array([[True, False], [False, False], [True, True]]))  # fmt: skip
case("RotaryEmbedding(a, cos, sin)", 23, a=(2, 2, 3, 4), cos=(2, 3, 2), sin=(2, 3, 2))
case("com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(a, b)", a=(2, 3, 4), b=(5, 4))
for op in ("BiasGelu", "FastGelu"):
    case(f"com.microsoft.{op}(a, b)", a=(2, 3, 4), b=(4,))
for op in ("Gelu", "QuickGelu"):
    case(f"com.microsoft.{op}(a)", a=(2, 3))
case("com.microsoft.ScaledSum<scale_0 = 2.0, scale_1 = -0.5>(a, b, c)", a=(3,), b=(3,), c=(3,))
for scales, given in (("Identity(t)", (3, 2)), ("CastLike(t, a)", [[1, -1], [2, 1], [1, 1]])):
    case(
        f"s = {scales} "
        "y = com.microsoft.MatMulNBits<K = 20, N = 3, block_size = 16>(a, q, s, , , b)",
        a=(2, 20),
        q=np.arange(48, dtype=np.uint8).reshape(3, 2, 8) * 5,
        t=given,
        b=(3,),
    )

# Norms and losses

case("com.microsoft.SoftmaxCrossEntropy(a, p)", a=(2, 3, 4), p=between(0, 1, 2, 3, 4))
case("SparseSoftmaxCrossEntropy(a, i, w)", a=(3, 4), i=[3, 0, 3], w=between(1, 2, 3))
for op in ("Softmax", "LogSoftmax"):
    for axis in (1, -1):
        case(f"{op}<axis = {axis}>(a)", a=(2, 3, 4))
case("LayerNormalization(a, g, b)", a=(2, 3, 5), g=(5,), b=(5,))
case("LayerNormalization<axis = 1>(a, g)", a=(2, 3, 5), g=(5,))
case("RMSNormalization(a, g)", 23, a=(2, 3, 5), g=(5,))
case("SimplifiedLayerNormalization(a, g)", a=(2, 3, 5), g=(5,))
case(
    "com.microsoft.SkipLayerNormalization(a, skip, g, b)",
    a=(2, 3, 5),
    skip=(2, 3, 5),
    g=(5,),
    b=(5,),
)
case("InstanceNormalization(a, g, b)", a=(2, 3, 5), g=(3,), b=(3,))
case("GroupNormalization<num_groups = 2>(a, g, b)", a=(2, 4, 3, 2), g=(4,), b=(4,))
case("LpNormalization(a)", a=(3, 4))
case("MeanVarianceNormalization(a)", a=(2, 3, 2, 2))
case("LRN<size = 3, alpha = 0.5>(a)", a=(2, 4, 3, 2))
case(
    "p = Abs(v) q = Neg(m) y = BatchNormalization(a, g, b, q, p)",
    a=(4, 3, 2),
    g=(3,),
    b=(3,),
    m=(3,),
    v=between(1, 2, 3),
)
for shape in ((5, 3), (2, 3, 4, 2)):
    case(
        "m = Neg(b) y, r, s = BatchNormalization<training_mode = 1>(a, g, b, m, m)",
        a=shape,
        g=(3,),
        b=(3,),
    )
case(
    "SoftmaxCrossEntropyLoss<ignore_index = 1>(a, i, w)",
    a=(4, 3),
    i=[0, 1, 2, 2],
    w=between(1, 2, 3),
)
case('SoftmaxCrossEntropyLoss<reduction = "none">(a, i)', a=(2, 3, 2), i=[[0, 1], [2, 2]])
case("NegativeLogLikelihoodLoss(a, i)", a=(4, 3), i=[0, 1, 2, 2])

# Images

WINDOWS = (
    "pads = [1, 1, 1, 1]",
    "strides = [2, 3], pads = [0, 2, 1, 0]",
    "dilations = [2, 1], pads = [1, 0, 2, 1]",
    'strides = [2, 2], auto_pad = "SAME_UPPER"',
    'strides = [2, 1], auto_pad = "SAME_LOWER"',
    'strides = [3, 2], auto_pad = "VALID"',
)
for window in WINDOWS:
    case(f"Conv<{window}>(a, w, b)", a=(2, 3, 6, 7), w=(4, 3, 3, 3), b=(4,))
    case(f"Conv<{window}, group = 3>(a, w)", a=(2, 3, 6, 7), w=(3, 1, 3, 3))
    case(f"ConvTranspose<{window}>(a, w, b)", a=(2, 3, 3, 4), w=(3, 2, 3, 3), b=(2,))
    for op in ("MaxPool", "AveragePool"):
        case(f"{op}<{window}, kernel_shape = [3, 3]>(a)", a=(2, 3, 6, 7))
case("Conv<group = 2, strides = [2]>(a, w)", a=(2, 4, 8), w=(6, 2, 2))
case("Conv<group = 2>(a, w)", a=(2, 4, 3, 3), w=(6, 2, 1, 1))
case("Conv<strides = [2, 2]>(a, w)", a=(2, 3, 4, 5), w=(2, 3, 1, 1))
case("Conv<pads = [3, 0, 0, 1, 0, 1]>(a, w)", a=(1, 2, 3, 3, 3), w=(2, 2, 2, 1, 2))
case(
    "ConvTranspose<group = 2, strides = [3], output_padding = [2]>(a, w)", a=(2, 4, 3), w=(4, 3, 2)
)
case("ConvTranspose<strides = [2], output_shape = [6]>(a, w)", a=(2, 2, 3), w=(2, 3, 3))
for op in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, ", "LpPool<"):
    case(f"{op}kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(a)", a=(2, 2, 6))
for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
    case(f"{op}(a)", a=(2, 3, 4, 2))
case("MaxUnpool<kernel_shape = [2], strides = [2]>(a, i)", a=(1, 1, 2), i=[[[1, 2]]])
for mode in ("nearest", "linear", "cubic"):
    case(f'Resize<mode = "{mode}">(a, , scales)', a=(1, 2, 3, 5), scales=f32(1, 1, 2, 0.75))
case(
    'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(a, , , sizes)',
    a=(1, 2, 3, 5),
    sizes=[1, 2, 5, 3],
)
case(
    'Resize<mode = "linear", antialias = 1, axes = [3, 2]>(a, , , sizes)',
    a=(1, 1, 7, 6),
    sizes=[2, 3],
)
case("""Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize",
        extrapolation_value = 5.0>(a, roi, , sizes)""",
     a=(4, 5), roi=f32(0.25, 0.5, 0.75, 1.5), sizes=[3, 4])  # fmt: skip

# Recurrences and control flow

for op, gates, flags in [
    ("RNN", 1, 'direction = "reverse", clip = 0.9'),
    ("GRU", 3, "linear_before_reset = 0"),
    ("GRU", 3, 'linear_before_reset = 1, activations = ["HardSigmoid", "Softsign"]'),
    ("LSTM", 4, "input_forget = 1"),
]:
    case(
        f"{op}<hidden_size = 2, {flags}>(a, w, r, b)",
        a=(4, 2, 3),
        w=(1, 2 * gates, 3),
        r=(1, 2 * gates, 2),
        b=(1, 4 * gates),
    )
case(
    """all, last, cell = LSTM<hidden_size = 2, direction = "bidirectional">(a, w, r, b, n, h, c, p)
    y = Sum(all, last, cell)""",
    a=(4, 3, 3), w=(2, 8, 3), r=(2, 8, 2), b=(2, 16), n=np.array([4, 1, 2], np.int32),
    h=(2, 3, 2), c=(2, 3, 2), p=(2, 6),
)  # fmt: skip
for sign in (1.0, -1.0):
    case(
        """s = Neg(sign) c = Greater(sign, s)
        y = If(c) <then_branch = t () => ({T}[] p) { p = Mul(a, b) },
                   else_branch = e () => ({T}[] q) { q = Tanh(a) }>""",
        a=(2, 3), b=(3,), sign=np.array(sign),
    )  # fmt: skip
for trips in (3, 0):
    case(
        """y = Loop(trips, , a) <body = step (int64 i, bool go, {T}[] h) => (bool on, {T}[] next) {
            on = Identity(go) m = MatMul(h, w) row = Gather(b, i) s = Add(m, row)
            next = Tanh(s) }>""",
        trips=np.array(trips), a=(2, 3), w=(3, 3), b=(4, 3),
    )  # fmt: skip
case(
    """last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        body = step ({T}[] h, {T}[] x) => ({T}[] next, {T}[] out) {
            m = Mul(h, x) next = Sin(m) out = Add(next, h) }>(h0, a)
    y = Add(all, last)""",
    h0=(3,), a=(3, 4),
)  # fmt: skip
