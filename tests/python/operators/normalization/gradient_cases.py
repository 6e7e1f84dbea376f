"""Gradient cases for normalizations and softmax."""

from support.gradients import between, case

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
