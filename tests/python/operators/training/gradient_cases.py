"""Gradient cases for the loss operators."""

from support.gradients import between, case

case("com.microsoft.SoftmaxCrossEntropy(a, p)", a=(2, 3, 4), p=between(0, 1, 2, 3, 4))
case("SparseSoftmaxCrossEntropy(a, i, w)", a=(3, 4), i=[3, 0, 3], w=between(1, 2, 3))
case(
    "SoftmaxCrossEntropyLoss<ignore_index = 1>(a, i, w)",
    a=(4, 3),
    i=[0, 1, 2, 2],
    w=between(1, 2, 3),
)
case('SoftmaxCrossEntropyLoss<reduction = "none">(a, i)', a=(2, 3, 2), i=[[0, 1], [2, 2]])
case("NegativeLogLikelihoodLoss(a, i)", a=(4, 3), i=[0, 1, 2, 2])
