"""Gradient cases for elementwise operators."""

import numpy as np

from support.gradients import between, case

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
for op in ("BiasGelu", "FastGelu"):
    case(f"com.microsoft.{op}(a, b)", a=(2, 3, 4), b=(4,))
for op in ("Gelu", "QuickGelu"):
    case(f"com.microsoft.{op}(a)", a=(2, 3))
case("com.microsoft.ScaledSum<scale_0 = 2.0, scale_1 = -0.5>(a, b, c)", a=(3,), b=(3,), c=(3,))
